"""Training is killed for real, in forks of a process that has imported torch once."""

import multiprocessing
import os
import signal
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tiny import dialogues

import rejoinder
from rejoinder.info import read_info

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")

RUN = """
import os, signal, torch, rejoinder
from pathlib import Path
from rejoinder.training import checkpoint, loop
from tiny import dialogues

torch.set_num_threads(1)
places = {"step": (loop.Trainer, "step"), "checkpoint": (checkpoint, "save_file"), "model": (os, "fsync")}
owner, name = places[where]
original, calls = getattr(owner, name), 0

def fatal(*args):
    global calls
    result = original(*args)
    calls += where != "model" or Path(folder, ".partial-weights.safetensors").exists()
    if calls == at:
        if where == "checkpoint":
            os.truncate(args[1], 1000)
        os.kill(os.getpid(), number)
    return result

setattr(owner, name, fatal)
try:
    rejoinder.fit(dialogues(12), folder, resume=True, **options)
except KeyboardInterrupt:
    raise SystemExit(130)
"""


@pytest.fixture(scope="module")
def options(tiny):
    # Dropout and the keyword mask's coin make the result depend on the random state.
    settings = tiny.settings(
        "gpt2",
        graph__dropout=0.2,
        keywords__layers=1,
        layout__history_turns=2,
        training__checkpoint_minutes=0,
    )
    return {"settings": settings | {"training.patience": 9, "training.batch_replies": 11}, "steps": 9}


@pytest.fixture(scope="module")
def unbroken(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    rejoinder.fit(dialogues(12), folder, **options)
    return folder


def run_until(where, at, number, folder, options):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["peft", "rejoinder.training.run"])
    values = {"where": where, "at": at, "number": number, "folder": str(folder), "options": options}
    process = context.Process(target=exec, args=(RUN, values))
    process.start()
    process.join(120)
    return process.exitcode


def assert_same_run(folder, unbroken):
    ours, theirs = (load_file(Path(f, "weights.safetensors")) for f in (folder, unbroken))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert read_info(folder).training.replies == read_info(unbroken).training.replies
    assert sorted(path.name for path in folder.iterdir()) == [
        "phrases.safetensors",
        "rejoinder.json",
        "weights.safetensors",
    ]


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(options, unbroken, tmp_path):
    for where, at in [
        ("step", 1),
        ("checkpoint", 1),
        ("step", 3),
        ("checkpoint", 3),
        ("step", 3),
        ("model", 1),
    ]:
        assert run_until(where, at, signal.SIGKILL, tmp_path, options) == -signal.SIGKILL
    rejoinder.fit(dialogues(12), tmp_path, resume=True, **options)
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_run_told_to_stop_leaves_a_model_and_goes_on(options, unbroken, tmp_path, number):
    assert run_until("step", 4, number, tmp_path, options) == 130
    assert rejoinder.load(tmp_path).info.training.steps == 4
    rejoinder.fit(dialogues(12), tmp_path, resume=True, **options)
    assert_same_run(tmp_path, unbroken)
