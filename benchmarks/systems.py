"""The search tools that the recall benchmark compares. Each answers all questions of one case."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from rank_bm25 import BM25Okapi

from benchmarks.embedding_server import embedding_server
from benchmarks.recall_sets import Case, Hit
from memweave import MemoryConfig, SyncMemWeave
from memweave.core.names import DEFAULT_MODEL
from memweave.embeddings.download import QUIETLY
from memweave.embeddings.onnx import OnnxEmbeddings
from memweave.search.ranking import params

# Keeps each tool from reporting to its makers or fetching price lists.
QUIET = {
    "ORT_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MEM0_TELEMETRY": "False",
    "ANONYMIZED_TELEMETRY": "False",
}
WIDE = {"max_results": 50, "min_score": 0}

# Takes the case, its folder and the search options; returns the hits of each question.
System = Callable[[Case, Path, dict[str, Any]], list[list[Hit]]]


@dataclass(frozen=True)
class Memweave:
    """memweave through its public API, with other `constants` for an ablation."""

    options: dict[str, Any]
    constants: dict[str, Any]

    def __call__(self, case: Case, folder: Path, options: dict[str, Any]) -> list[list[Hit]]:
        config = MemoryConfig(workspace_dir=folder, progress=False)
        with _tuned(self.constants), SyncMemWeave(config) as memory:
            memory.index()
            answers = (
                memory.search(question.text, as_of=case.today, **options, **self.options)
                for question in case.questions
            )
            return [[(hit.path, hit.start_line, hit.end_line) for hit in hits] for hits in answers]


def rank_bm25(case: Case, folder: Path, options: dict[str, Any]) -> list[list[Hit]]:
    """As the library's users run it: lower-cased words, with each Chinese character a word."""
    places, texts = _lines(case)
    split = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+").findall
    index = BM25Okapi([split(text.lower()) for text in texts], k1=1.2)
    return [_best(places, index.get_scores(split(q.text.lower())), options) for q in case.questions]


def vectors_alone(case: Case, folder: Path, options: dict[str, Any]) -> list[list[Hit]]:
    places, texts = _lines(case)
    model = OnnxEmbeddings(DEFAULT_MODEL, None, QUIETLY)
    asked = model.embed([question.text for question in case.questions], query=True)
    return [_best(places, scores, options) for scores in asked @ model.embed(texts, query=False).T]


@dataclass(frozen=True)
class Peer:
    """Another tool, in the Python that has it installed, with the same model behind a local server."""

    name: str
    python: str

    def __call__(self, case: Case, folder: Path, options: dict[str, Any]) -> list[list[Hit]]:
        questions = [question.text for question in case.questions]
        with embedding_server() as address:
            job = {"folder": str(folder), "address": address, "questions": questions, "options": options}
            answer = subprocess.run(
                [self.python, "-I", str(Path(__file__).parent / "peers" / f"{self.name}_recall.py")],
                input=json.dumps(job),
                env=os.environ
                | QUIET
                | {"HOME": str(folder), "OPENAI_API_KEY": "none", "OPENAI_BASE_URL": address},
                stdout=subprocess.PIPE,
                text=True,
                check=True,
            )
        return [[tuple(hit) for hit in hits] for hits in json.loads(answer.stdout.splitlines()[-1])]


def _tuned(constants: dict[str, Any]) -> AbstractContextManager[Any]:
    return mock.patch.multiple(params, **constants) if constants else nullcontext()


def _lines(case: Case) -> tuple[list[Hit], list[str]]:
    found = {
        (path, number, number): line.removeprefix("- ")
        for path, lines in case.files.items()
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.startswith("#")
    }
    return list(found), list(found.values())


def _best(places: list[Hit], scores: Any, options: dict[str, Any]) -> list[Hit]:
    return [places[row] for row in np.argsort(-scores, kind="stable")[: options.get("max_results", 6)]]
