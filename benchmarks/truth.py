"""Changed facts and requests, beside other tools. docs/benchmarks.md gives the method.

python -m benchmarks.truth --data DIR [--tuning] [--postgres] [--peer NAME=PYTHON] [--only-peers]
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import assistant_sets, changes
from benchmarks.recall_sets import Case, first_hit_is_right
from benchmarks.systems import WIDE, Peer
from memweave import MemoryConfig, SyncMemWeave

CONTEXT_TOKENS = 1000
CHARS_A_TOKEN = 4  # a peer has no context of its own, so its hits are read up to this many characters
DEFAULT_RESULTS = 6

Marks = Iterator[tuple[str, float]]


def own_requests(name: str, case: Case, folder: Path) -> Marks:
    with SyncMemWeave(MemoryConfig(folder, progress=False)) as memory:
        memory.index()
        for question in case.questions:
            for label, options in (("defaults", {}), ("50 results", WIDE)):
                hits = memory.search(question.text, as_of=case.today, **options)
                places = [(hit.path, hit.start_line, hit.end_line) for hit in hits]
                yield f"{name}: {label}", case.recall(question, places)
            block = memory.context(question.text, as_of=case.today, max_tokens=CONTEXT_TOKENS)
            yield f"{name}: context", assistant_sets.share_in_context(case, question, block)


def peer_requests(peer: Peer, name: str, case: Case, folder: Path) -> Marks:
    for question, hits in zip(case.questions, peer(case, folder, WIDE), strict=True):
        yield f"{name}: {DEFAULT_RESULTS} results", case.recall(question, hits[:DEFAULT_RESULTS])
        yield f"{name}: 50 results", case.recall(question, hits)


def peer_changes(peer: Peer, case: Case, folder: Path) -> Marks:
    for question, hits in zip(case.questions, peer(case, folder, WIDE), strict=True):
        yield f"{question.kind}: right first", first_hit_is_right(question, hits)
        budget = CHARS_A_TOKEN * changes.CONTEXT_TOKENS
        yield f"{question.kind}: right in context", case.recall(question, hits, budget)


def request_sets(data: Path, tuning: bool) -> list[tuple[str, Case]]:
    sets = {
        "PrefEval": (
            assistant_sets.prefeval(data / "prefeval/explicit.json"),
            assistant_sets.PREFEVAL_TUNING,
        ),
        "Memora": (assistant_sets.memora(data / "memora/weekly.json"), assistant_sets.MEMORA_TUNING),
    }
    return [(name, c) for name, (cases, tuned) in sets.items() for c in cases if (c.name in tuned) == tuning]


def measure(peer: Peer | None, changing: list[dict[str, Any]], requests: list[tuple[str, Case]]) -> Marks:
    for case in changing:
        if peer:
            with _written(logs := changes.as_daily_logs(case)) as folder:
                found: Iterable[tuple[str, float]] = list(peer_changes(peer, logs, folder))
        else:
            found = [*changes.outcomes(case, decide=False), *changes.outcomes(case, decide=True)]
        group = "English" if case["language"] == "en" else "Vietnamese and Chinese"
        yield from ((f"{group}, {name}", mark) for name, mark in found)
    for name, asked in requests:
        with _written(asked) as folder:
            yield from peer_requests(peer, name, asked, folder) if peer else own_requests(name, asked, folder)


@contextlib.contextmanager
def _written(case: Case) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as root:
        case.write(Path(root))
        yield Path(root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds changes/, memora/ and prefeval/")
    parser.add_argument("--tuning", action="store_true", help="score the halves that were tuned on")
    parser.add_argument("--postgres", action="store_true", help="index on a throw-away PostgreSQL")
    parser.add_argument(
        "--peer", action="append", default=[], metavar="NAME=PYTHON", help="mem0 or memsearch"
    )
    parser.add_argument("--only-peers", action="store_true", help="leave memweave out")
    arguments = parser.parse_args()
    changing = json.loads((arguments.data / "changes/changes.json").read_bytes())["cases"]
    requests = request_sets(arguments.data, arguments.tuning)
    peers = [Peer(*given.split("=", 1)) for given in arguments.peer]
    with contextlib.ExitStack() as stack:
        if arguments.postgres:
            from benchmarks.postgres_server import PostgresServer

            url = stack.enter_context(PostgresServer("fsync=off")).url()
            os.environ.update(MEMWEAVE_BACKEND="postgres", MEMWEAVE_DATABASE_URL=url)
        for peer in peers if arguments.only_peers else [None, *peers]:
            marks = defaultdict(list)
            for name, mark in measure(peer, changing, requests):
                marks[name].append(mark)
            print(f"\n| measure | {peer.name if peer else 'memweave'} | of |\n| --- | --- | --- |")
            for name, found in sorted(marks.items()):
                print(f"| {name} | {statistics.fmean(found):.3f} | {len(found)} |", flush=True)


if __name__ == "__main__":
    main()
