"""Two processes under torchrun train the model that one process does."""

import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from tiny import dialogues

import rejoinder
from rejoinder.info import WEIGHTS_FILE, read_info

# One launch runs every job, as starting the processes takes longer than training.
PROGRAM = """
import json, os, signal, sys
import rejoinder
from rejoinder.labeling import Labeller
from rejoinder.training.loop import Trainer

rank, step, labelled = os.environ["RANK"], Trainer.step, []
Labeller.find = lambda _, kind, texts, persist: labelled.extend(texts) or [[t.split()[0]] for t in texts]

def interrupted(trainer, windows):
    if rank == "1" and trainer.record.steps == 2:
        signal.raise_signal(signal.SIGINT)
    return step(trainer, windows)

for job in json.loads(sys.argv[1]):
    if job.get("resume"):
        Trainer.step = interrupted
        try:
            rejoinder.fit(**job)
            sys.exit("The run was not interrupted.")
        except KeyboardInterrupt:
            Trainer.step = step
    rejoinder.fit(**job)
with open(f"labelled-{rank}.json", "w") as file:
    json.dump(labelled, file)
"""
RUNS = {
    "full": {"recipe": "full"},
    "sharded": {"recipe": "default", "training__shard": True},
    "resumed": {"recipe": "default", "training__shard": True, "resume": True},
    "frozen": {"recipe": "comif-star", "graph__dropout": 0},
}


def job(tiny, root, name, recipe, resume=False, **changes):
    settings = tiny.settings(training__batch_replies=12, training__shortlist=64, **changes)
    data = {"data": str(root / "talks.jsonl"), "output": str(root / name)}
    return data | {"recipe": recipe, "settings": settings, "steps": 6, "resume": resume}


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("team")
    rejoinder.write(dialogues(20), root / "talks.jsonl")
    unlabelled = dialogues(6)
    for number, message in enumerate(m for talk in unlabelled for m in talk.messages):
        message.content = f"{message.content} {number}"
        del message.labels["topic"]
    rejoinder.write(unlabelled, root / "unlabelled.jsonl")
    timed = {"data": str(root / "unlabelled.jsonl"), "steps": 10**6, "minutes": 0.13}
    jobs = [job(tiny, root, name, **run) for name, run in RUNS.items()]
    jobs.append(job(tiny, root, "halved", "default", training__shard=True, training__precision="bfloat16"))
    (root / "train.py").write_text(PROGRAM)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [
            *launch,
            "--nproc-per-node=2",
            "train.py",
            json.dumps([*jobs, job(tiny, root, "timed", "default") | timed]),
        ],
        cwd=root,
        env=os.environ | {"ACCELERATE_USE_CPU": "true"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0 and "in 2 processes" in done.stderr, done.stderr[-6000:]
    return root


@pytest.mark.parametrize("name", RUNS)
def test_two_processes_reach_the_weights_of_one(tiny, trained, name):
    rejoinder.fit(**job(tiny, trained, f"{name} alone", **RUNS[name] | {"resume": False}))
    folders = trained / name, trained / f"{name} alone"
    together, alone = (load_file(folder / WEIGHTS_FILE) for folder in folders)
    # Adam magnifies rounding where a gradient is all but zero, so a few weights may stray.
    gaps = torch.cat([(together[key] - weights).abs().flatten() for key, weights in alone.items()])
    assert (gaps > 1e-5).float().mean() < 0.02 and gaps.median() < 1e-7
    ours, theirs = ([p.loss or p.perplexity for p in read_info(folder).training.curve] for folder in folders)
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert read_info(folders[0]).training.steps == 6


def test_a_timed_run_ends_in_step_and_shares_out_its_labelling(trained):
    assert 0 < read_info(trained / "timed").training.steps < 10**6
    first, second = (json.loads((trained / f"labelled-{rank}.json").read_text()) for rank in (0, 1))
    assert first and second and len({*first, *second}) == len(first) + len(second)


def test_a_sharded_run_learns_alike_in_bfloat16(trained):
    halved, whole = (
        read_info(trained / name).training.curve[-1].perplexity for name in ("halved", "sharded")
    )
    assert halved != whole == pytest.approx(halved, rel=0.01)
