"""Gemini CLI's logs, in which a later record may change or take back earlier ones."""

from __future__ import annotations

import contextlib
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from memweave.transcripts.log import ABANDONED, ASSISTANT, INJECTED, SUBAGENTS, USER, Log, Said, dig, text_of

SUMMARY_TAG = "<state_snapshot>"

_GEMINI_ROLES = {"user": USER, "gemini": ASSISTANT}
_IN_MEMORY_BYTES = 8 << 20


def gemini_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("GEMINI_CLI_HOME") or "~"), ".gemini")


def gemini_logs(project: Path) -> Iterator[Path]:
    for marker in sorted((gemini_home() / "tmp").glob("*/.project_root")):
        with contextlib.suppress(OSError):
            if Path(os.fsdecode(marker.read_bytes().strip())).is_relative_to(project):
                yield from sorted((marker.parent / "chats").glob("session-*.json*"))


def is_gemini(record: Mapping[str, Any]) -> bool:
    is_header = "sessionId" in record and not record.keys().isdisjoint(
        {"startTime", "projectHash", "messages"}
    )
    return is_header or record.get("type") == "gemini"


def read_gemini(log: Log) -> Iterator[Said]:
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        history = _History(log, spool)
        for record in log:
            if record.get("kind") == "subagent":
                log.skipped[SUBAGENTS] += 1
                return
            history.take(record)
        yield from history.messages()


class _History:
    """No message is final before the log ends, so they wait in a file."""

    def __init__(self, log: Log, spool: IO[bytes]) -> None:
        self._log, self._spool = log, spool
        self._offsets: dict[str, int] = {}  # by id, in the conversation's order
        self._compacting = False  # what is removed next has been summarised, not taken back

    def take(self, record: Mapping[str, Any]) -> None:
        self._log.enter(record.get("sessionId"), record.get("startTime"))
        if "$rewindTo" in record:
            ids = list(self._offsets)
            self._remove(ids[ids.index(record["$rewindTo"]) :] if record["$rewindTo"] in ids else [])
        elif patch := dig(record, dict, "$patch"):
            for update in (patch, *dig(patch, list, "updates")):
                self._edit(update)
            self._remove(dig(patch, list, "removeIds"))
        elif isinstance(listed := (dig(record, dict, "$set") or record).get("messages"), list):
            before = set(self._offsets)
            self._remove(before - {self._add(message) for message in listed})
        elif "type" in record:
            self._add(record)

    def messages(self) -> Iterator[Said]:
        return (said for said in map(self._load, self._offsets.values()) if said.text)

    def _add(self, message: Any) -> str:
        name, role = (
            dig(message, str, "id") or f"#{self._spool.seek(0, os.SEEK_END)}",
            _GEMINI_ROLES.get(dig(message, str, "type")),
        )
        if role:
            content = message.get("content")
            is_summary = SUMMARY_TAG in text_of(content)
            self._compacting |= is_summary
            said = self._log.said(role, "" if is_summary else content, message.get("timestamp"))
            self._log.skipped[INJECTED] += role == USER and not said.text
            self._store(name, said)
        return name

    def _edit(self, update: Any) -> None:
        if (name := dig(update, str, "id")) in self._offsets and update.get("content") is not None:
            old = self._load(self._offsets[name])
            self._store(name, old._replace(text=self._log.said(old.role, update["content"]).text))

    def _remove(self, ids: Iterable[Any]) -> None:
        if known := {name for name in ids if isinstance(name, str) and name in self._offsets}:
            for name in () if self._compacting else known:
                self._log.skipped[ABANDONED] += bool(self._load(self._offsets.pop(name)).text)
            self._compacting = False

    def _store(self, name: str, said: Said) -> None:
        self._offsets[name] = self._spool.seek(0, os.SEEK_END)
        pickle.dump(said, self._spool)

    def _load(self, offset: int) -> Said:
        self._spool.seek(offset)
        said: Said = pickle.load(self._spool)
        return said
