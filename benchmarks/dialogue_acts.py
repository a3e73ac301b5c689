"""How often a model with DailyDialog's `act` as a factor asks a question, under each act and under none."""

import argparse

from steering import contexts, share

import rejoinder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    arguments = parser.parse_args()
    model, talks = rejoinder.load(arguments.model), contexts(arguments.data, 40, 0)
    for act in (None, *model.info.classes["act"]):
        replies = model.reply(talks, seed=0, labels={"act": act})
        asked = share(["?" in reply.text for reply in replies])
        print(f"{act or 'undirected'}: {asked}, as in {replies[0].text!r}")


if __name__ == "__main__":
    main()
