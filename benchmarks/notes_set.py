"""Our own question sets over working notes, as `recall_sets.Case` values."""

from __future__ import annotations

import tomllib
from pathlib import Path

from benchmarks.recall_sets import Case, Question

UNANSWERABLE = "off-topic"
TUNING = ("grocery", "assistant", "clinic", "studio")
HELD_OUT = ("fleet",)  # never used to choose a weight or a word


def notes(name: str) -> Case:
    data = tomllib.loads((Path(__file__).parent / "notes" / f"{name}.toml").read_text(encoding="utf-8"))
    files = {path: text.splitlines() for path, text in data["files"].items()}
    questions = [Question(text, UNANSWERABLE, frozenset()) for text in data["unanswerable"]["questions"]]
    for kind, answers in data["questions"].items():
        for text, answer in answers.items():
            places = [(path, n) for path in files for n, line in enumerate(files[path], 1) if answer in line]
            if len(places) != 1:
                raise ValueError(f"{name}: the answer {answer!r} stands in {len(places)} lines, not one")
            questions.append(Question(text, kind, frozenset(places)))
    return Case(f"notes-{name}", files, questions, data["today"])
