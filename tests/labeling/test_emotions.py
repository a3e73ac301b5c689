import json

import numpy as np
import pytest
from transformers import BertForSequenceClassification, pipeline

from rejoinder.errors import RejoinderError
from rejoinder.labeling.classifier import HubClassifier
from rejoinder.labeling.emotions import EmotionLabeller
from rejoinder.labeling.encoder import ENCODERS, get_encoder
from rejoinder.labeling.head import HEADS, EmotionHead

LABELS = {0: "calm", 1: "cross", 2: "glad"}
TEXTS = ["good day", "go away now please"]


@pytest.mark.parametrize("problem", ["multi_label_classification", "single_label_classification", None])
def test_a_classifier_scores_as_in_transformers_pipeline(save_bert, problem):
    folder = save_bert(BertForSequenceClassification, id2label=LABELS, problem_type=problem)
    expected = pipeline("text-classification", folder, top_k=None, device="cpu")(TEXTS)
    for row, scores in zip(HubClassifier(folder).probabilities(TEXTS), expected, strict=True):
        ours = dict(zip(LABELS.values(), row, strict=True))
        assert ours == pytest.approx({score["label"]: score["score"] for score in scores}, abs=1e-4)


def test_labels_reach_their_own_threshold_likeliest_first(save_bert, tmp_path, monkeypatch):
    folder = save_bert(BertForSequenceClassification, id2label=LABELS)
    rows = np.array([[0.6, 0.8, 0.7], [0.4, 0.1, 0.25], [0.1, 0.3, 0.1]])
    monkeypatch.setattr(HubClassifier, "probabilities", lambda self, texts, persist: rows)
    (file := tmp_path / "thresholds.json").write_text(json.dumps({"cross": 0.9, "glad": 0.2}))
    assert EmotionLabeller("en", folder, file)(["a", "b", "c"]) == [["glad", "calm"], ["glad"], ["cross"]]


@pytest.mark.parametrize("content", ["[0.5]", "{", '{"joy": 2}', '{"joy": "high"}', '{"jolly": 0.5}', None])
def test_bad_thresholds_name_the_option(tmp_path, content):
    file = tmp_path / "thresholds.json"
    if content:
        file.write_text(content)
    with pytest.raises(RejoinderError, match="--thresholds"):
        EmotionLabeller("en", thresholds=file)


def test_an_encoder_is_refused_as_a_classifier(save_bert):
    with pytest.raises(RejoinderError, match="no trained classification layer"):
        EmotionLabeller("en", save_bert())(TEXTS)


def test_a_saved_head_adds_its_network_and_its_ngrams(save_bert, tmp_path):
    encoder = save_bert()
    weights = {
        "hidden": np.eye(16, 2),
        "hidden_bias": np.array([1.0, -2.0]),
        "output": np.array([[2.0], [5.0]]),
        "ngram": np.array([[1.0], [0.5], [9.0]]),
        "bias": np.array([-3.0]),
    }
    EmotionHead(encoder, {"glad": 0.5}, ["good", "good day", "bad"], weights).save(tmp_path / "head", "")
    (vector,) = get_encoder(encoder).encode(["Good day"])
    logit = 2 * (vector[0] / np.linalg.norm(vector) + 1) + 1.5 / 2**0.25 - 3
    probability = EmotionHead.load(tmp_path / "head").probabilities(["Good day"]).item()
    assert probability == pytest.approx(1 / (1 + np.exp(-logit)), abs=1e-5)


def test_the_english_head_reads_plain_feelings():
    cases = {
        "Thank you so much for the help!": "gratitude",
        "I am terrified of the dark cellar.": "fear",
        "I feel so sad since my horse died.": "sadness",
        "The train leaves at nine.": "neutral",
    }
    assert [labels[0] for labels in EmotionLabeller("en")(list(cases))] == list(cases.values())


def test_the_shipped_heads_are_small_and_share_their_labels():
    heads = {language: EmotionHead.load(stem) for language, stem in HEADS.items()}
    assert {language: head.encoder for language, head in heads.items()} == ENCODERS
    assert list(heads["en"].thresholds) == list(heads["zh"].thresholds)
    assert len(heads["en"].thresholds) == 28
    assert not heads["zh"].vocabulary
    assert sum(file.stat().st_size for file in HEADS["en"].parent.iterdir()) < 3_000_000
