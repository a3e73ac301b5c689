import json
import math
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tiny import CHINESE, as_model, dialogue, dialogues

import rejoinder
from rejoinder import Dialogue, Message, Persona, RejoinderError
from rejoinder.decoding.types import Request
from rejoinder.info import read_info
from rejoinder.model.backbone import Backbone
from rejoinder.model.storage import copy_weights, save_model
from rejoinder.recipe import load_recipe, recipe_names
from rejoinder.training import loop
from rejoinder.training.batches import Cursor, batches


def perplexity(model, talks):
    asked = [
        Request(d, t, d.messages[t].role, generate=False, score=(d.messages[t].content,))
        for d in talks
        for t in d.scored_turns()
    ]
    scored = [result.likelihoods[0] for result in model.run(asked)]
    return math.exp(sum(s.nll for s in scored) / sum(s.tokens for s in scored))


def checks(folder):
    return [point for point in read_info(folder).training.curve if point.perplexity]


def is_baseline(name):
    """Those are trained in test_baselines.py."""
    recipe = load_recipe(name)
    return recipe.baseline or recipe.backbone.scratch


@pytest.mark.parametrize("recipe", [name for name in recipe_names() if not is_baseline(name)])
def test_every_recipe_learns_saves_and_chats(tiny, tmp_path, recipe):
    chinese = {"default-zh": "bert", "cdial-gpt2": "cdial-gpt2"}.get(recipe)
    chinese = chinese or ("cdial-openai-gpt" if recipe.startswith(("kat", "cdial")) else None)
    talks = dialogues(6, CHINESE) if chinese else dialogues(6)
    settings = tiny.settings(chinese or "llama", training__learning_rate=0.01, training__warmup_steps=1)
    model = rejoinder.train(talks, tmp_path / "m", recipe=recipe, settings=settings, steps=6, valid=talks[:2])
    curve = checks(tmp_path / "m")
    assert curve[-1].perplexity < curve[0].perplexity
    assert sorted(path.name for path in (tmp_path / "m").iterdir()) == [
        "phrases.safetensors",
        "rejoinder.json",
        "weights.safetensors",
    ]
    assert model.chat("I bake bread.", min_tokens=2, max_tokens=2).reply(talks[0].messages[0].content).tokens


@pytest.mark.parametrize(("recipe", "kind"), [("default", "llama"), ("default", "gpt2"), ("kat", "bert")])
def test_a_saved_model_reloads_to_the_same_outputs(tiny, tmp_path, recipe, kind):
    info, network = tiny.network(recipe, kind)
    save_model(tmp_path, info, copy_weights(network))
    before, after = (
        m.reply([dialogue(3)], seed=1, max_tokens=8)
        for m in (as_model(info, network), rejoinder.load(tmp_path))
    )
    assert before == after


@pytest.mark.parametrize(("recipe", "kind"), [("full", "llama"), ("comif", "gpt2")])
def test_bfloat16_learns_as_float32_does(tiny, tmp_path, recipe, kind):
    talks, curves = [dialogue(18), dialogue(3)], []
    for precision in ("float32", "bfloat16"):
        settings = tiny.settings(kind, training__precision=precision, training__learning_rate=0.01)
        settings |= {"backbone.dropout": False, "graph.dropout": 0}
        rejoinder.fit(talks, tmp_path / precision, recipe=recipe, settings=settings, steps=4, valid=talks)
        curves.append([point.perplexity for point in checks(tmp_path / precision)])
    assert curves[0] != curves[1] == pytest.approx(curves[0], rel=0.03)


def test_only_trained_weights_are_saved(tiny, tmp_path):
    rejoinder.fit(dialogues(3), tmp_path, settings=tiny.settings(), steps=1)
    saved = [name for name in load_file(tmp_path / "weights.safetensors") if name.startswith("backbone.")]
    assert saved and all("lora_" in name for name in saved)


def test_early_stopping_keeps_the_best_model(tiny, tmp_path):
    def talk(text):
        return Dialogue([Message("user", "Hello"), Message("assistant", text)])

    valid = [talk("I love bread in spring")]
    settings = tiny.settings(
        training__learning_rate=0.02, training__patience=3, training__precision="float32"
    )
    model = rejoinder.train(
        [talk("I love bread with honey!")], tmp_path, recipe="gpt2", settings=settings, steps=500, valid=valid
    )
    curve = [point.perplexity for point in checks(tmp_path)]
    assert model.info.training.steps < 500
    assert curve.index(min(curve)) == len(curve) - 4 > 0
    assert perplexity(model, valid) == pytest.approx(min(curve), rel=1e-3)


def test_minutes_fit_the_schedule_and_only_what_is_used_is_labelled(tiny, tmp_path, monkeypatch):
    clock, rates, step = [time.monotonic()], [], loop.Trainer.step

    def slow_step(trainer, windows):
        clock[0] += 10
        loss = step(trainer, windows)
        rates.append(trainer.optimizer.param_groups[0]["lr"])
        return loss

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(loop.Trainer, "step", slow_step)
    labelled = []
    monkeypatch.setattr("rejoinder.labeling.chinese.keywords", lambda text, tool: labelled.append(text) or [])
    talks = dialogues(400, CHINESE)
    for message in (message for talk in talks for message in talk.messages):
        message.labels.clear()
    settings = tiny.settings("bert", training__clean=False, training__patience=9)
    rejoinder.fit(talks, tmp_path, recipe="kat", settings=settings, minutes=3)
    assert 150 <= read_info(tmp_path).training.seconds <= 180
    assert rates[-1] < 0.15 * max(rates)
    assert 0 < len(labelled) < 400
    assert not any(message.labels for talk in talks for message in talk.messages)


def test_a_frozen_decoder_reads_each_dialogue_once(tiny, tmp_path, monkeypatch):
    read, forward = [], Backbone.forward
    monkeypatch.setattr(
        Backbone, "forward", lambda self, rows: read.extend(map(tuple, rows)) or forward(self, rows)
    )
    rejoinder.fit(dialogues(4), tmp_path, recipe="comif-star", settings=tiny.settings(training__epochs=3))
    assert read_info(tmp_path).training.replies == 3 * sum(len(d.messages) for d in dialogues(4))
    assert len(read) == len(set(read)) == 4


def test_an_epoch_covers_each_learnt_turn_once_from_any_cursor(tiny):
    layout, talks = tiny.network("gpt2", layout__history_turns=2)[1].layout, dialogues(5)
    talks[0].personas = {"assistant": Persona()}

    def epoch(start):
        for windows, cursor in batches(layout, talks, 3, 0, start):
            yield [(id(w.dialogue), turn.index) for w in windows for turn in w.replies], cursor
            if cursor.epoch:
                return

    whole = list(epoch(Cursor()))
    learnt = [(id(d), t) for d in talks for t, m in enumerate(d.messages) if m.role in d.learnt_roles]
    assert sorted(turn for turns, _ in whole for turn in turns) == sorted(learnt)
    for done, (_, cursor) in enumerate(whole[:-1], 1):
        assert list(epoch(cursor)) == whole[done:]


def test_chinese_data_picks_the_chinese_recipe(tiny, tmp_path):
    rejoinder.fit(dialogues(3, CHINESE), tmp_path, settings=tiny.settings("bert"), steps=1)
    assert (read_info(tmp_path).recipe.name, read_info(tmp_path).language) == ("default-zh", "zh")


@pytest.mark.parametrize(
    ("talks", "options", "message"),
    [
        (dialogues(3, CHINESE), {}, "cannot write this data's language.*--backbone"),
        ([Dialogue([Message("user", "Hello")])], {}, "No dialogue has an assistant's turn"),
        ([{"messages": []}], {}, "Expected a list of rejoinder.Dialogue"),
        (dialogues(3), {"minutes": 0}, "--minutes"),
        (dialogues(3), {"recipe": "comfi"}, "Did you mean 'comif'"),
        (dialogues(3), {"settings": {"training.epocs": 1}}, "Did you mean 'epochs'"),
        (dialogues(3), {"settings": {"factors": [{"name": "act"}]}}, "no message has such a label"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tiny, tmp_path, talks, options, message):
    settings = tiny.settings() | options.get("settings", {})
    with pytest.raises(RejoinderError, match=message):
        rejoinder.fit(talks, tmp_path / "m", **options | {"settings": settings})
    assert not (tmp_path / "m").exists()


def test_a_reply_that_had_to_be_cut_is_reported_with_its_place(tiny, tmp_path, capsys):
    rejoinder.write(
        [Dialogue([Message("user", "Hi"), Message("assistant", "bread " * 900)])], tmp_path / "d.jsonl"
    )
    rejoinder.fit(tmp_path / "d.jsonl", tmp_path / "m", recipe="plain", settings=tiny.settings(), steps=1)
    assert f"without their end: 1 ({tmp_path / 'd.jsonl'}, line 1" in capsys.readouterr().err


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    rejoinder.fit(dialogues(3), folder, settings=tiny.settings(), steps=1)
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_model_is_not_overwritten_unasked(tiny, folder):
    before = contents(folder)
    for resume in (False, True):
        with pytest.raises(RejoinderError, match="--overwrite"):
            rejoinder.fit(dialogues(3), folder, settings=tiny.settings(), steps=2, resume=resume)
    assert contents(folder) == before
    rejoinder.fit(dialogues(3), folder, settings=tiny.settings(), steps=2, overwrite=True)
    assert read_info(folder).training.steps == 2


def test_ctrl_c_does_not_trade_a_finished_model_for_an_unfinished_one(tiny, folder, monkeypatch):
    before, step = contents(folder), loop.Trainer.step
    monkeypatch.setattr(loop.Trainer, "step", lambda *args: signal.raise_signal(signal.SIGINT) or step(*args))
    with pytest.raises(KeyboardInterrupt):
        rejoinder.fit(dialogues(3), folder, settings=tiny.settings(), steps=5, seed=1, overwrite=True)
    after = contents(folder)
    assert after.pop("checkpoint.safetensors") and after == before


@pytest.mark.parametrize("failure", ["nan", "full disk"])
def test_a_failed_run_keeps_the_old_model_and_the_last_good_checkpoint(tiny, folder, monkeypatch, failure):
    before, step = contents(folder), loop.Trainer.step

    def fill_disk(tensors, path, metadata):
        Path(path).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    def failing_step(trainer, windows):
        if trainer.record.steps == 2 and failure == "nan":
            trainer.network.adaptation.gates[0].project.bias.data.fill_(torch.nan)
        elif trainer.record.steps == 2:
            monkeypatch.setattr("rejoinder.training.checkpoint.save_file", fill_disk)
        return step(trainer, windows)

    monkeypatch.setattr(loop.Trainer, "step", failing_step)
    options = {"settings": tiny.settings(training__checkpoint_minutes=0), "steps": 5}
    with pytest.raises((RejoinderError, OSError), match=r"stopped being a number|No space"):
        rejoinder.fit(dialogues(3), folder, overwrite=True, **options)
    after = contents(folder)
    assert after.pop("checkpoint.safetensors") and after == before

    monkeypatch.undo()
    with pytest.raises(RejoinderError, match="had other data"):
        rejoinder.fit(dialogues(4), folder, resume=True, **options)
    assert rejoinder.train(dialogues(3), folder, resume=True, **options).info.training.steps == 5


@pytest.mark.parametrize("name", ["rejoinder.json", "weights.safetensors"])
def test_a_damaged_model_names_the_file(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(RejoinderError, match=f"{name} is damaged"):
        rejoinder.load(folder)


def test_a_newer_format_is_refused_by_name(folder):
    (folder / "rejoinder.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(RejoinderError, match="format 99"):
        rejoinder.load(folder)
