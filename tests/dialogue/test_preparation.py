"""Personas, cleaning, de-duplication and the two data commands."""

import json

import pytest
from typer.testing import CliRunner

from rejoinder.cli import app
from rejoinder.dialogue import Dialogue, Directed, Message, clean, fingerprint, read, read_persona, write
from rejoinder.errors import RejoinderError


def chat(*texts):
    return Dialogue([Message("user", text) for text in texts])


def test_personas(tmp_path):
    assert read_persona("Dr. Oak pays me 2.50 a day. I sew!").facts == (
        "Dr. Oak pays me 2.50 a day.",
        "I sew!",
    )
    assert read_persona("我会划船。我怕猫！").facts == ("我会划船。", "我怕猫！")
    (tmp_path / "me").write_bytes(b"\xef\xbb\xbf- I row\r\n- I sew\r\n")
    assert read_persona(str(tmp_path / "me")).facts == ("I row", "I sew")
    with pytest.raises(RejoinderError, match="Cannot read"):
        read_persona("no-such-persona.txt")


def test_fingerprint():
    assert fingerprint(chat("Tea , then?", "Yes")) == fingerprint(chat("tea then", "YES!"))
    assert fingerprint(chat("tea then", "yes")) != fingerprint(chat("tea", "then yes"))


def test_cleaning_keeps_keywords_findable():
    noisy = chat("看NBA吧！！！😀[偷笑]", "👍")
    noisy.messages[0].labels["keywords"] = ["NBA", "偷笑"]
    assert clean([noisy])[0].messages == [Message("user", "看nba吧！", labels={"keywords": ["nba"]})]
    assert len(noisy.messages) == 2


def test_directed_versions_are_cleaned_and_checked():
    noisy = chat("好")
    noisy.messages[0].directed = (Directed("看NBA！！", {"topic": "NBA"}), Directed("👍", {"emotion": "joy"}))
    assert clean([noisy])[0].messages[0].directed == (Directed("看nba！", {"topic": "nba"}),)
    for plan in ({}, {"emotion": ["anger"]}, "anger"):
        with pytest.raises(RejoinderError, match="plan of texts"):
            Directed("No!", plan)


def test_inspect_and_split(tmp_path):
    data, out = tmp_path / "data.jsonl", tmp_path / "out"
    write([chat(f"Boat {number % 20}!!", "Yes") for number in range(25)], data)
    result = json.loads(CliRunner().invoke(app, ["inspect", str(data), "--json"]).stdout)
    assert [result[key] for key in ("format", "dialogues", "messages", "skipped")] == ["messages", 25, 50, 0]
    command = ["split", str(data), "-o", str(out), "--clean"]
    assert CliRunner().invoke(app, command).exit_code == 0
    train, valid, test, noisy = (
        read(out / f"{name}.jsonl").dialogues for name in ("train", "valid", "test", "test-original")
    )
    assert (len(train), len(valid), len(test)) == (16, 2, 2)
    assert len(set(map(fingerprint, train + valid + test))) == 20
    assert clean(noisy) == test != noisy
    assert "--overwrite" in str(CliRunner().invoke(app, command).exception)
    assert CliRunner().invoke(app, [*command, "--overwrite"]).exit_code == 0
    assert read(out / "train.jsonl").dialogues == train
