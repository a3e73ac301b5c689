"""Choosing the next token."""

from collections.abc import Sequence

import numpy as np

from rejoinder.decoding.runtime import Logits
from rejoinder.recipe import Decoding

# Tokens this many nats below the likeliest are together rarer than one in a million.
_NEGLIGIBLE = 26


def log_total(logits: Logits) -> Logits:
    """The logarithm of softmax's denominator, for each row."""
    peak = logits.max(-1)
    return peak + np.log(np.exp(logits - peak[..., None]).sum(-1))


def discourage_repeats(logits: Logits, said: Sequence[int], decoding: Decoding) -> None:
    """Lower, in place, the tokens that would repeat the reply so far."""
    if decoding.repeat_penalty > 1:
        # Dividing the odds, unlike dividing the logit, does not depend on the backbone's offset.
        logits[list(set(said))] -= np.log(decoding.repeat_penalty)
    if said and (decoding.presence_penalty or decoding.frequency_penalty):
        tokens, counts = np.unique(said, return_counts=True)
        logits[tokens] -= decoding.presence_penalty + decoding.frequency_penalty * counts
    if (n := decoding.no_repeat_ngram) and len(said) >= n:
        recent = said[len(said) - n + 1 :]
        logits[[said[i + n - 1] for i in range(len(said) - n + 1) if said[i : i + n - 1] == recent]] = -np.inf


def sample(logits: Logits, decoding: Decoding, rng: np.random.Generator) -> int:
    """Temperature, then top-k, then the nucleus."""
    if decoding.temperature == 0:
        return int(logits.argmax())
    peak, temperature = logits.max(), max(decoding.temperature, 1e-6)
    tokens = np.flatnonzero(logits >= peak - _NEGLIGIBLE * temperature)
    weights = np.exp((logits[tokens] - peak) / temperature)
    if 0 < decoding.top_k < len(weights):
        weights[np.argpartition(weights, -decoding.top_k)[: -decoding.top_k]] = 0
    total = weights.sum()
    # Tokens under this floor weigh less than 1 - p together, so none is in the nucleus: skip sorting them.
    kept = np.flatnonzero(weights > min((1 - decoding.top_p) * total / len(weights), 0.5))
    if decoding.top_p < 1:
        kept = kept[np.argsort(-weights[kept], kind="stable")]
        kept = np.sort(kept[: np.searchsorted(weights[kept].cumsum(), decoding.top_p * total) + 1])
    cumulative = weights[kept].cumsum(dtype=np.float64)
    return int(tokens[kept[np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")]])
