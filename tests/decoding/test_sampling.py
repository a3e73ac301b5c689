from collections import Counter

import numpy as np
import pytest

from rejoinder.decoding.sampling import discourage_repeats, sample
from rejoinder.recipe import Decoding

LOGITS = np.log(np.array([0.05, 0.5, 0.15, 0.3], dtype=np.float32))


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [0.05, 0.5, 0.15, 0.3]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 0.5}, [0.05**2, 0.5**2, 0.15**2, 0.3**2]),
        ({"top_k": 2}, [0, 0.5, 0, 0.3]),
        ({"top_p": 0.9}, [0, 0.5, 0.15, 0.3]),
        ({"top_p": 0.01}, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_in_proportion(settings, weights):
    rng, decoding = np.random.default_rng(0), Decoding(**settings)
    drawn = Counter(sample(LOGITS, decoding, rng) for _ in range(3000))
    assert [drawn[i] / 3000 for i in range(4)] == pytest.approx(np.divide(weights, sum(weights)), abs=0.025)
    assert set(drawn) == set(np.flatnonzero(weights))


def test_a_repeated_ngram_is_banned_and_a_repeated_token_lowered():
    logits = np.zeros(5, dtype=np.float32)
    discourage_repeats(logits, [0, 1, 2, 3, 0, 1], Decoding(no_repeat_ngram=3, repeat_penalty=2))
    assert np.exp(logits).tolist() == pytest.approx([0.5, 0.5, 0, 0.5, 1])


def test_a_vanishing_nucleus_is_the_likeliest_token():
    assert sample(np.array([0, 90, 1], np.float32), Decoding(top_p=1e-9), np.random.default_rng(0)) == 1
