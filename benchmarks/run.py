"""Print the figures of docs/reference/benchmarks.md as a Markdown table."""

import argparse
import logging
from importlib import import_module
from pathlib import Path

from rows import HEADER

PARTS = (
    "speed",
    "arrivals",
    "scale",
    "reading",
    "drift",
    "commands",
    "endpoints",
    "limits",
    "battery",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"there is no folder {arguments.data}; see docs/reference/benchmarks.md")
    logging.disable(logging.WARNING)
    print(HEADER)
    for part in arguments.only:
        import_module(part).main(arguments.data)


if __name__ == "__main__":
    main()
