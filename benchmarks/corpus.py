"""Workspaces of any size: notes from this Python's own comments, and chat from LoCoMo's sentences."""

from __future__ import annotations

import datetime as dt
import functools
import hashlib
import itertools
import json
import random
import re
import sysconfig
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from memweave.embeddings.onnx import OnnxEmbeddings

LINES_A_FILE = 50
USERS = 20

_PROSE = re.compile(r'''"""([\s\S]*?)"""|((?:^[ \t]*#.*\n)+)''', re.MULTILINE)
_SENTENCE = re.compile(r"[A-Za-z][\w ,'()/:-]{25,220}")
_QUERIES = 300


@functools.cache
def _all_sentences() -> list[str]:
    found: set[str] = set()
    for folder in {sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")}:
        for path in Path(folder).rglob("*.py"):
            if "site-packages" not in path.relative_to(folder).parts:
                for prose in _PROSE.findall(path.read_text(encoding="utf-8", errors="replace")):
                    for part in re.split(r"[.?!]\s|\n[\s#]*\n", "".join(prose) + " "):
                        sentence = " ".join(part.replace("#", " ").split())
                        if _SENTENCE.fullmatch(sentence) and sentence.isascii() and sentence.count(" ") >= 4:
                            found.add(f"{sentence}.")
    return sorted(found, key=lambda sentence: (zlib.crc32(sentence.encode()), sentence))


def queries() -> list[str]:
    """The first ten words of sentences that no workspace holds."""
    return [" ".join(sentence.split()[:10]) for sentence in _all_sentences()[:_QUERIES]]


def sentences(number: int) -> Iterator[str]:
    """Past the real ones, each is the start of one and the end of another."""
    real, chance = _all_sentences()[_QUERIES:], random.Random(0)
    yield from real[:number]
    for _ in range(number - len(real)):
        start, end = (chance.choice(real).split() for _ in range(2))
        yield " ".join(start[: len(start) // 2 + 1] + end[len(end) // 2 :])


def chat(data: Path, number: int) -> tuple[list[str], list[str]]:
    """Turns made of one to three sentences of one conversation, and whole questions about such turns."""
    talks, chance = json.loads((data / "locomo" / "locomo10.json").read_bytes()), random.Random(0)
    said: list[dict[str, list[str]]] = [{} for _ in talks]
    for talk, by_speaker in zip(talks, said, strict=True):
        sessions = (turns for key, turns in talk["conversation"].items() if re.fullmatch(r"session_\d+", key))
        for turn in itertools.chain(*sessions):
            by_speaker.setdefault(turn["speaker"], []).extend(
                re.split(r"(?<=[.?!]) ", " ".join(turn["text"].split()))
            )
    lines = []
    for line in range(number):
        speaker, own = list(said[line // LINES_A_FILE % len(said)].items())[line % 2]
        lines.append(f"{speaker}: {' '.join(chance.sample(own, chance.choice([1, 2, 2, 3, 3])))}")
    return lines, chance.sample([item["question"] for talk in talks for item in talk["qa"]], _QUERIES)


def write_workspace(
    root: Path, chunks: int, lines_a_file: int = LINES_A_FILE, texts: Sequence[str] = ()
) -> Path:
    """Dated logs, of which every other one is private to one of twenty users. Kept if it exists."""
    if not root.exists():
        lines = iter(texts or sentences(chunks))
        for number in range(chunks // lines_a_file):
            day = dt.date(2020, 1, 1) + dt.timedelta(number % 2000)
            path = root / "memory" / f"part{number // 500}" / f"{day}-{number}.md"
            path.parent.mkdir(parents=True, exist_ok=True)
            front = f"---\nuser: user{number // 2 % USERS}\n---\n" if number % 2 else ""
            path.write_text(
                front + "".join(f"- {next(lines)}\n" for _ in range(lines_a_file)), encoding="utf-8"
            )
    return root


@contextmanager
def computing_once(known: dict[str, Any]) -> Iterator[None]:
    """The real model, with each text's vector computed once and kept in `known`."""
    real = OnnxEmbeddings.embed

    def embed(self: OnnxEmbeddings, texts: Sequence[str], *, query: bool) -> Any:
        keys = [hashlib.md5(f"{self.name} {text}".encode()).hexdigest() for text in texts]
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
            known.update(zip(new, real(self, list(new.values()), query=query), strict=True))
        return np.array([known[key] for key in keys])

    with mock.patch.object(OnnxEmbeddings, "embed", embed):
        yield


@contextmanager
def remembered_vectors(file: Path) -> Iterator[None]:
    """The same, with the vectors kept in `file`, so that the model's time is left out."""
    saved = np.load(file) if file.exists() else {"keys": [], "vectors": []}
    known = dict(zip(saved["keys"], saved["vectors"], strict=True))
    size = len(known)
    with computing_once(known):
        yield
    if len(known) > size:
        np.savez(file, keys=list(known), vectors=np.array(list(known.values())))


@contextmanager
def synthetic_vectors() -> Iterator[None]:
    """The model is loaded, but a vector is the sum of a random one for each word."""
    words = np.random.default_rng(0).standard_normal((1 << 13, 384), np.float32)

    def embed(self: OnnxEmbeddings, texts: Sequence[str], *, query: bool) -> Any:
        self.loaded()
        rows = ([zlib.crc32(word) % len(words) for word in text.lower().encode().split()] for text in texts)
        return np.array([words[row].sum(axis=0) for row in rows])

    with mock.patch.object(OnnxEmbeddings, "embed", embed):
        yield
