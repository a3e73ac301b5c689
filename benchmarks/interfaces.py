"""One exported model through the API, the command line and HTTP, on usual lines and ten times longer ones.

Figures are milliseconds a turn, for replies of at most 16 tokens. The command line's leave out its start.
"""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from serving import ask, server
from timing import seconds

import rejoinder

TURNS, TOKENS = 8, 16
COMMAND = [sys.executable, "-m", "rejoinder"]


def through_api(model: rejoinder.Model, persona: str, lines: list[str], **plan: str) -> float:
    chat = model.chat(persona or None, seed=0, max_tokens=TOKENS, **plan)
    return sum(seconds(partial(chat.reply, line)) for line in lines)


def through_cli(folder: Path, persona: str, lines: list[str], **plan: str) -> float:
    options = {"seed": 0, "max-tokens": TOKENS, **plan} | ({"persona": persona} if persona else {})
    command = [*COMMAND, "chat", folder, *(f"--{name}={value}" for name, value in options.items())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, encoding="utf-8", bufsize=1, **pipes) as chat:

        def turn(line: str) -> None:
            print(line, file=chat.stdin)
            chat.stdout.readline()

        turn("Hello")
        print("/reset", file=chat.stdin)
        return sum(seconds(partial(turn, line)) for line in lines)


def through_http(port: int, persona: str, lines: list[str], **plan: str) -> float:
    messages, taken = [{"role": "system", "content": persona}], 0.0
    for line in lines:
        messages.append({"role": "user", "content": line})
        outcome = ask(port, {"messages": messages, "max_tokens": TOKENS, "seed": 0, **plan})
        assert outcome.status == "200", outcome
        messages.append({"role": "assistant", "content": outcome.text})
        taken += outcome.seconds
    return taken


def median_run(*arguments: object) -> float:
    run = partial(subprocess.run, [*COMMAND, *arguments], input=b"Hello\n", capture_output=True, check=True)
    return statistics.median(seconds(run) for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    talks = rejoinder.read(arguments.data).dialogues
    said, persona = (
        [m.content for d in talks for m in d.messages],
        " ".join(talks[0].persona("assistant").facts),
    )

    with TemporaryDirectory() as scratch:
        subprocess.run([*COMMAND, "export", *filter(None, [arguments.model]), "-o", scratch], check=True)
        print(f"--help: {median_run('--help'):.2f} s")
        print(f"Start, one token and exit: {median_run('chat', scratch, '--max-tokens=1'):.2f} s")
        model = rejoinder.load(scratch)
        model.chat().reply("Hello")
        # No case repeats another's lines, which would then be cached.
        cases = {
            "usual": (said[:TURNS], {}),
            "ten times": ([" ".join(said[100 + 10 * n :][:10]) for n in range(TURNS)], {}),
        }
        if model.info.recipe.directed_factors:
            cases["directed"] = (said[TURNS : 2 * TURNS], {"emotion": model.info.classes["emotion"][0]})
        with server(scratch) as port:
            ways: dict[str, Callable[..., float]] = {
                "API": partial(through_api, model),
                "CLI": partial(through_cli, Path(scratch)),
                "HTTP": partial(through_http, port),
            }
            for name, (lines, plan) in cases.items():
                times = (
                    f"{way} {1000 * run(persona, lines, **plan) / TURNS:.0f}" for way, run in ways.items()
                )
                print(f"{name:10}", ", ".join(times))


if __name__ == "__main__":
    main()
