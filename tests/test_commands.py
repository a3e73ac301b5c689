"""The commands in the order that a user meets them, on a tiny backbone."""

import json
import subprocess
import sys

import pytest
from tiny import dialogues
from typer.testing import CliRunner

import rejoinder
from rejoinder.cli import app


def run(*arguments, typed=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=typed, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def work(tiny, tmp_path_factory):
    """A folder with data, a user's own recipe, and a model trained from them."""
    folder = tmp_path_factory.mktemp("work")
    rejoinder.write(dialogues(5), folder / "data.jsonl")
    (folder / "mine.toml").write_text(run("recipes", "default").replace("width = 96", "width = 16"))
    options = ["--backbone", tiny.checkpoint("llama"), "--set", f"graph.encoder={tiny.checkpoint('bert')}"]
    run(
        "train",
        folder / "data.jsonl",
        "-o",
        folder / "model",
        "--recipe",
        folder / "mine.toml",
        "--steps",
        2,
        *options,
    )
    return folder


def test_recipes_are_listed():
    assert {"default", "plain", "comif", "kat", "default-zh"} <= set(
        json.loads(run("recipes", "--json"))["recipes"]
    )


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_a_model_is_named_as_the_user_named_it(work, tmp_path, monkeypatch, runtime):
    (tmp_path / "latest").symlink_to(work / "model")
    assert rejoinder.load(tmp_path / "latest", runtime).name == "latest"
    monkeypatch.chdir(work / "model")
    assert rejoinder.load(".", runtime).name == "model"


def test_chat_says_what_the_api_says(work):
    printed = run(
        "chat",
        work / "model",
        "--persona",
        "I bake.",
        "--seed",
        4,
        "--max-tokens",
        5,
        typed="Hi\n/reset\nHi\n/quit\nHi\n",
    )
    expected = rejoinder.load(work / "model").chat("I bake.", seed=4, max_tokens=5).reply("Hi").text
    assert printed == f"Bot: {expected}\n" * 2


def test_chat_takes_directions_explains_and_saves(work, tmp_path):
    typed = f"/emotion joy\n/topic honey\n/ban bread, town\n/explain\nHi\n/save {tmp_path / 'c.jsonl'}\n"
    printed = run("chat", work / "model", "--persona", "I bake.", "--seed", 4, "--max-tokens", 5, typed=typed)
    chat = rejoinder.load(work / "model").chat("I bake.", seed=4, max_tokens=5)
    expected = chat.reply("Hi", emotion="joy", topic="honey", ban=["bread", "town"]).text
    assert printed.startswith(f"Bot: {expected}\n") and "emotion (joy):" in printed
    assert run("chat", work / "model", "--history", tmp_path / "c.jsonl", typed="").startswith(
        "You: Hi\nBot: "
    )


def test_reply_answers_each_dialogue_in_order(work):
    run(
        "reply",
        work / "model",
        "--data",
        work / "data.jsonl",
        "-o",
        work / "replies.jsonl",
        "--max-tokens",
        5,
    )
    lines = [json.loads(line) for line in (work / "replies.jsonl").read_bytes().splitlines()]
    expected = rejoinder.load(work / "model").reply(dialogues(5), seed=0, max_tokens=5)
    assert [(r["text"], r["emotion"], r["topics"], r["keywords"]) for r in lines] == [
        (r.text, r.emotion, r.topics, r.keywords) for r in expected
    ]


def test_evaluate_reports_perplexity_and_overlap(work):
    printed = run("evaluate", work / "model", "--data", work / "data.jsonl", "--json", "--max-tokens", 3)
    [model] = json.loads(printed)["models"]
    assert model["name"] == "model" and model["perplexity"] > 1 and model["overlap"] >= 4


def test_inspect_shows_what_the_model_sees_and_learns(tiny, tmp_path):
    (tmp_path / "d.jsonl").write_text(
        '{"messages": [{"role": "system", "content": "I bake."}, {"role": "user", "content": "Hi"},'
        ' {"role": "assistant", "content": "No", "weight": 0}, {"role": "assistant", "content": "Hello",'
        ' "directed": [{"content": "No", "emotion": "anger"}]}]}'
    )
    printed = run("inspect", tmp_path / "d.jsonl", "--show", 1, "--backbone", tiny.checkpoint("llama"))
    assert "<|end|>About B: I bake.\nA: Hi\nB: No\nB:⟦ Hello\n⟧" in printed
    assert "in place of turn 3\nB (emotion anger):⟦ No\n⟧" in printed


def test_a_mistake_gets_one_message_and_status_2(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "rejoinder", "chat", tmp_path], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "is not a model folder" in done.stderr
