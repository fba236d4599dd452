"""English, Vietnamese and Chinese with all defaults. docs/benchmarks.md gives the method.

python -m benchmarks.languages --data DIR [--sets off-topic xquad] [--tuning] [--every N]
"""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import changes, recall_sets
from memweave import MemoryConfig, SyncMemWeave
from memweave.text.tokenizer import fold

OFF_TOPIC = Path(__file__).with_name("off_topic.toml")
_TUNED = 40

Marks = Iterator[tuple[str, float]]


def off_topic(arguments: argparse.Namespace) -> Marks:
    questions = tomllib.loads(OFF_TOPIC.read_text("utf-8"))
    for case in _cases(arguments.data):
        with tempfile.TemporaryDirectory() as root, _opened(changes.as_daily_logs(case), root) as memory:
            for language, asked in questions.items():
                name = "its own language" if language == case["language"] else "another language"
                for question in asked[:_TUNED] if arguments.tuning else asked[_TUNED:]:
                    yield (
                        f"off-topic over {case['language']} notes, in {name}: nothing",
                        not memory.search(question),
                    )


def xquad(arguments: argparse.Namespace) -> Marks:
    import opencc

    cases = {
        code: recall_sets.xquad(arguments.data / f"xquad/xquad.{code}.json") for code in ("en", "vi", "zh")
    }
    askings: dict[str, list[tuple[str, str, Callable[[str], str]]]] = {
        "en": [("vi", "", str), ("zh", "", str), ("en", "", str)],
        "vi": [("vi", "", str), ("en", "", str), ("vi", " without accents", fold)],
        "zh": [
            ("zh", "", str),
            ("en", "", str),
            ("zh", " in traditional characters", opencc.OpenCC("s2tw").convert),
        ],
    }
    for written, case in cases.items():
        with tempfile.TemporaryDirectory() as root, _opened(case, root) as memory:
            for asked, manner, rewrite in askings[written]:
                name = f"XQuAD, {asked}{manner} over {written}: right first"
                pairs = zip(cases[asked].questions, case.questions, strict=True)
                for question, own in list(pairs)[:: arguments.every]:
                    hits = [(h.path, h.start_line, h.end_line) for h in memory.search(rewrite(question.text))]
                    yield name, recall_sets.first_hit_is_right(own, hits)


def _cases(data: Path) -> list[dict[str, Any]]:
    return json.loads((data / "changes/changes.json").read_bytes())["cases"]


def _opened(case: recall_sets.Case, root: str) -> SyncMemWeave:
    case.write(Path(root))
    memory = SyncMemWeave(MemoryConfig(root, progress=False))
    memory.index()
    return memory


def main() -> None:
    sets = {"off-topic": off_topic, "xquad": xquad}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds changes/ and xquad/")
    parser.add_argument("--sets", nargs="+", choices=sets, default=list(sets))
    parser.add_argument(
        "--tuning", action="store_true", help="ask the off-topic questions that were tuned on"
    )
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="ask only each Nth question of XQuAD"
    )
    arguments = parser.parse_args()
    print("| measure | memweave | of |\n| --- | --- | --- |")
    for chosen in arguments.sets:
        marks = defaultdict(list)
        for name, mark in sets[chosen](arguments):
            marks[name].append(mark)
        for name, found in sorted(marks.items()):
            print(f"| {name} | {statistics.fmean(found):.3f} | {len(found)} |", flush=True)


if __name__ == "__main__":
    main()
