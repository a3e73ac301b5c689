"""The 8-bit runtime is held to the float network."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from tiny import CHINESE, ENGLISH, dialogue, dialogues

import rejoinder
from rejoinder import Dialogue, RejoinderError
from rejoinder.decoding.generation import branch, step
from rejoinder.decoding.onnx_runtime import OnnxRuntime
from rejoinder.decoding.sampling import log_total
from rejoinder.decoding.types import Request
from rejoinder.model.storage import copy_weights, save_model

SYSTEMS = {
    "full": (("full", "llama"), {"keywords__layers": 2}),
    "comif": (("comif", "gpt2"), {}),
    "kat": (("kat", "bert"), {}),
}


def saved(tiny, folder, *args, **changes):
    info, network = tiny.network(*args, **changes)
    save_model(folder, info, copy_weights(network))
    return folder


@pytest.fixture(params=SYSTEMS, scope="module")
def pair(request, tiny, tmp_path_factory):
    args, changes = SYSTEMS[request.param]
    folder = saved(tiny, tmp_path_factory.mktemp("model"), *args, **changes)
    fast, exact = rejoinder.load(folder, "auto"), rejoinder.load(folder, "torch")
    assert isinstance(fast.runtime, OnnxRuntime)
    return fast, exact, CHINESE if fast.info.language == "zh" else ENGLISH


@pytest.fixture(scope="module")
def exported(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("exported")
    rejoinder.export(saved(tiny, root / "model"), root / "out")
    return root / "out"


def distributions(model, requests, said=(20, 31, 25, 40)):
    """Log-probabilities through replies that are read together, a token at a time."""
    runtime, contexts = model.runtime, [model.contexts.build(request) for request in requests]
    threads, forecasts = branch(runtime, [(runtime.new(), c.ids, c.opening) for c in contexts])
    rows = []
    for token in said:
        rows.append(runtime.logits(threads, [1] * len(threads)))
        runtime.extend(threads, [[token]] * len(threads))
    logits = np.concatenate(rows)
    return logits - log_total(logits)[:, None], forecasts


def test_distributions_and_forecasts_are_the_float_models(pair):
    fast, exact, lines = pair
    talks = [
        Dialogue([]),
        Dialogue(dialogue(1, lines=lines).messages),
        *dialogues(3, lines),
        dialogue(40, lines=lines),
    ]
    requests = [Request(talk, len(talk.messages)) for talk in talks]
    requests += [Request(talks[2], 2, drop=frozenset([name])) for name in exact.factors]
    requests += [Request(talks[2], 2, donors={name: requests[3]}) for name in exact.factors]
    (ours, our_forecasts), (theirs, their_forecasts) = (distributions(m, requests) for m in (fast, exact))
    assert (np.exp(theirs) * (theirs - ours)).sum(-1).mean() < 0.01
    for our, their in zip(our_forecasts, their_forecasts, strict=True):
        assert len(set(our.keywords) ^ set(their.keywords)) <= 1 + len(their.keywords) // 10
        for name, logits in their.labels.items():
            assert our.labels[name] == pytest.approx(logits, abs=0.1)


def test_batches_and_forks_score_as_single_requests_do(pair):
    fast, _, lines = pair
    asked = [
        Request(talk, t, generate=False, score=(talk.messages[t].content, lines[0][0]))
        for talk in dialogues(3, lines)
        for t in talk.scored_turns()
    ]
    for request, together in zip(asked, fast.run(asked), strict=True):
        [alone] = fast.run([request])
        assert [s.nll for s in together.likelihoods] == pytest.approx(
            [s.nll for s in alone.likelihoods], rel=0.01
        )


def test_conversations_that_share_passes_keep_their_own_histories(exported):
    model = rejoinder.load(exported, "auto")
    settings = model.info.recipe.decoding.but(min_tokens=5, max_tokens=5)
    threads = [model.runtime.new() for _ in range(3)]
    for turn in range(1, 14, 2):
        requests = [
            Request(dialogue(turn, i), turn, seed=i, plan={"emotion": "joy"} if i else {}) for i in range(3)
        ]
        active = range(3) if turn % 3 else [1]
        drafts = [model.begin(threads[i], model.contexts.build(requests[i]), settings) for i in active]
        for _ in range(5):
            step(model.runtime, drafts)
        for i, draft in zip(active, drafts, strict=True):
            threads[i], ids = draft.threads[-1], [token.id for token in model.finish(draft).tokens]
            request = Request(requests[i].dialogue, turn, generate=False, score=(ids,), plan=requests[i].plan)
            expected = model.run([request])[0].likelihoods[0].each
            assert np.log([token.probability for token in draft.tokens]) == pytest.approx(expected, abs=0.1)


def test_an_exported_folder_chats_and_explains_without_torch(exported):
    program = (
        "import sys, rejoinder\n"
        "chat = rejoinder.load(sys.argv[1]).chat(list('abcdef'), min_tokens=2, max_tokens=2)\n"
        "print(sorted(chat.reply('Hi', emotion='joy', explain=True).tokens[0].effects))\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    environment = os.environ | {"REJOINDER_RUNTIME": "auto"}
    done = subprocess.run(
        [sys.executable, "-c", program, exported], capture_output=True, text=True, env=environment
    )
    assert (done.returncode, done.stdout) == (0, "['emotion', 'persona', 'topic']\n"), done.stderr


def test_damage_and_overwriting_are_refused(exported, tmp_path):
    with pytest.raises(RejoinderError, match="exists"):
        rejoinder.export(exported.with_name("model"), exported)
    copy = shutil.copytree(exported, tmp_path / "copy")
    (copy / "body.onnx").write_bytes(b"cut short")
    with pytest.raises(RejoinderError, match="damaged"):
        rejoinder.load(copy, "auto")


def test_a_retrained_model_is_built_again_and_other_backbones_run_on_torch(tiny, tmp_path):
    def first_token(**changes):
        model = rejoinder.load(saved(tiny, tmp_path / "m", "plain", **changes), "auto")
        return model.chat(temperature=0, max_tokens=1).reply("Hi").tokens

    assert first_token(trained=True) != first_token(trained=False)
    other = saved(tiny, tmp_path / "other", "gpt2", "gemma2")
    assert not isinstance(rejoinder.load(other, "auto").runtime, OnnxRuntime)
    with pytest.raises(RejoinderError, match="gemma2 backbones"):
        rejoinder.export(other, tmp_path / "out")


@pytest.mark.parametrize("kind", ["mistral", "qwen2", "qwen3"])
def test_llamas_relatives_stay_near_the_float_model(tiny, tmp_path, kind):
    folder, requests = saved(tiny, tmp_path, "plain", kind), [Request(dialogue(n), n) for n in (1, 5)]
    ours, theirs = (distributions(rejoinder.load(folder, way), requests)[0] for way in ("onnx", "torch"))
    assert (np.exp(theirs) * (theirs - ours)).sum(-1).mean() < 0.01


def test_a_model_whose_folder_is_gone_still_answers_several_at_once(exported, tmp_path):
    model = rejoinder.load(shutil.copytree(exported, tmp_path / "copy"), "auto")
    shutil.rmtree(tmp_path / "copy")
    assert all(reply.tokens for reply in model.reply(dialogues(2), min_tokens=3, max_tokens=3))
