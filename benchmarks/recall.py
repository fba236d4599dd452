"""Retrieval recall of memweave beside other tools. docs/benchmarks.md gives the method.

python -m benchmarks.recall --data DIR [--ablate] [--rerank] [--postgres] [--predecessor PYTHON]
"""

from __future__ import annotations

import argparse
import contextlib
import os
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import recall_sets
from benchmarks.notes_set import HELD_OUT, TUNING, notes
from benchmarks.recall_sets import Case, Hit, Question
from benchmarks.systems import WIDE, Memweave, Peer, System, rank_bm25, vectors_alone

ABLATIONS = {
    "neighbours' words": {"NEARBY_WORDS": 0},
    "question and answer": {"AFTER_QUESTION": 0, "IS_QUESTION": 0},
    "the next line": {"NEXT_LINE": 0},
    "words of time": {"TELLS_TIME": 0},
    "the discount for asking": {"ASKING": 0, "VAGUENESS": 0},
    "the file's best line": {"FILE_BEST": 0},
    "speakers": {"SPEAKER": 0},
    "heading keywords": {"CONTEXT_TERM": 0},
    "phrases": {"PHRASE": 0},
    "named periods": {"PERIOD": 0},
    "fading": {"FADE": 0},
}


def first_is_right(case: Case, question: Question, hits: list[Hit]) -> float:
    """A question with no answer is got right by returning nothing."""
    return recall_sets.first_hit_is_right(question, hits) if question.evidence else not hits


@dataclass(frozen=True)
class Table:
    title: str
    cases: list[Case]
    measure: Callable[[Case, Question, list[Hit]], float]
    options: dict[str, Any] = field(default_factory=dict)
    by_case: bool = False  # else by the kind of question

    def scores(self, system: System, root: Path) -> dict[str, float]:
        marks: dict[str, list[float]] = defaultdict(list)
        for case in self.cases:
            folder = root / case.name
            if not folder.exists():
                case.write(folder)
            for question, hits in zip(case.questions, system(case, folder, self.options), strict=True):
                mark = self.measure(case, question, hits)
                marks["all"].append(mark)
                marks[case.name if self.by_case else question.kind].append(mark)
        return {f"{name} ({len(found)})": statistics.fmean(found) for name, found in sorted(marks.items())}


def tables(sets: list[str], data: Path) -> Iterator[Table]:
    for name in sets:
        if name.startswith("locomo"):
            cases = recall_sets.locomo(data / "locomo" / "locomo10.json")
            cases = [case for case in cases if (case.name in recall_sets.LOCOMO_TUNING) == ("tuning" in name)]
            if "defaults" in name:
                yield Table(f"{name}: recall with all defaults", cases, Case.recall)
            else:
                yield Table(f"{name}: recall within 4,000 characters, 50 results", cases, Case.recall, WIDE)
        elif name == "xquad":
            cases = [recall_sets.xquad(data / "xquad" / f"xquad.{code}.json") for code in ("en", "vi", "zh")]
            yield Table("xquad: right paragraph first", cases, first_is_right, by_case=True)
        else:
            cases = [notes(part) for part in (TUNING if "tuning" in name else HELD_OUT)]
            yield Table(f"{name}: right line first", cases, first_is_right)


def systems(arguments: argparse.Namespace) -> dict[str, System]:
    found: dict[str, System] = {"memweave": Memweave({}, {})}
    if arguments.rerank:
        found["memweave with `--rerank`"] = Memweave({"rerank": True}, {})
    if not arguments.alone:
        found["memweave with `--strategy keyword`"] = Memweave({"strategy": "keyword"}, {})
        found |= {"rank-bm25": rank_bm25, "vectors alone": vectors_alone}
    if arguments.predecessor:
        found["memweave 0.2.1"] = Peer("predecessor", arguments.predecessor)
    if arguments.ablate:
        found |= {f"without {signal}": Memweave({}, constants) for signal, constants in ABLATIONS.items()}
    return found


def main() -> None:
    reported = ["locomo", "locomo-defaults", "xquad", "notes"]
    tuned_on = ["locomo-tuning", "locomo-tuning-defaults", "notes-tuning"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--data", type=Path, help="holds locomo/locomo10.json and xquad/xquad.{en,vi,zh}.json"
    )
    parser.add_argument("--sets", nargs="+", choices=reported + tuned_on, default=reported)
    parser.add_argument("--ablate", action="store_true", help="add a row for each signal switched off")
    parser.add_argument("--rerank", action="store_true", help="add the cross-encoder (slow)")
    parser.add_argument("--postgres", action="store_true", help="index on a throw-away PostgreSQL")
    parser.add_argument("--alone", action="store_true", help="leave out the baselines")
    parser.add_argument("--predecessor", metavar="PYTHON", help="a Python that has memweave 0.2.1")
    arguments = parser.parse_args()
    if arguments.data is None and not all(name.startswith("notes") for name in arguments.sets):
        parser.error("LoCoMo and XQuAD need --data; `--sets notes` runs without them")
    with tempfile.TemporaryDirectory() as root, contextlib.ExitStack() as stack:
        if arguments.postgres:
            from benchmarks.postgres_server import PostgresServer

            url = stack.enter_context(PostgresServer()).url()
            os.environ.update(MEMWEAVE_BACKEND="postgres", MEMWEAVE_DATABASE_URL=url)
        for table in tables(arguments.sets, arguments.data):
            print(f"\n### {table.title}\n")
            for row, (name, system) in enumerate(systems(arguments).items()):
                scores = table.scores(system, Path(root))
                if row == 0:
                    print(f"| system | {' | '.join(scores)} |\n|{' --- |' * (len(scores) + 1)}")
                print(f"| {name} | {' | '.join(f'{score:.3f}' for score in scores.values())} |", flush=True)


if __name__ == "__main__":
    main()
