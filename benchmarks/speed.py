"""Speed and memory, each beside its baseline. docs/benchmarks.md gives the method.

python -m benchmarks.speed --work DIR --data DIR [PART ...] [--peer NAME=PYTHON] [--plot FILE]
"""

from __future__ import annotations

import argparse
import asyncio
import os
from pathlib import Path

from benchmarks.speed_cold import cold
from benchmarks.speed_indexing import first_index, keywords_ready, scale
from benchmarks.speed_warm import small, unwatched, warm
from benchmarks.speed_worth import worth
from benchmarks.speed_writing import history, writes

PARTS = {
    "cold": cold,
    "warm": warm,
    "small": small,
    "writes": writes,
    "history": history,
    "first-index": first_index,
}
PARTS |= {"keywords": keywords_ready, "unwatched": unwatched, "scale": scale, "worth": worth}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--work", type=Path, required=True, help="keeps workspaces between runs; needs 6 GB")
    parser.add_argument("--data", type=Path, required=True, help="holds locomo/locomo10.json")
    peers = "predecessor, memsearch, mem0 or mempalace, and a Python that has it"
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PYTHON", help=peers)
    parser.add_argument("--plot", type=Path, help="save the plot of time against size; needs matplotlib")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no such part: {unknown.pop()}")
    arguments.work = arguments.work.absolute()
    arguments.work.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    print("| work | memweave | baseline | ratio |\n| --- | --- | --- | --- |")
    for part in arguments.parts or PARTS:
        asyncio.run(PARTS[part](arguments))


if __name__ == "__main__":
    main()
