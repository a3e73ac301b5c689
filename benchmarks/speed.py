"""Every comparison of speed, one after another. Leave the machine idle meanwhile."""

import argparse
import subprocess
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="SPC's training file")
    parser.add_argument("valid", help="and its validation file")
    train, valid = vars(parser.parse_args()).values()
    given = {
        "replying": [valid],
        "interfaces": [valid],
        "serving": ["--requests", "300"],
        "labeling": [valid],
        "throughput": [train],
        "learning": [train, valid, "--ratios", "1.5"],
    }
    for name, arguments in given.items():
        print(f"\n{name}.py", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments], check=True)


if __name__ == "__main__":
    main()
