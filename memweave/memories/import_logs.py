"""`import_history`: store the turns of logs and exports in batches, so that memory use stays flat."""

from __future__ import annotations

import asyncio
import contextlib
import datetime as dt
import functools
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from memweave.core import validation
from memweave.core.concurrency import both
from memweave.core.filters import Filters
from memweave.core.paths import BUILT_IN, built_in_file, imported_file
from memweave.core.progress import Progress
from memweave.core.records import RememberArguments
from memweave.exceptions import ConfigError, StorageError
from memweave.memories.chats import (
    Imported,
    next_place,
    session_key,
    store_imported,
    turn_request,
)
from memweave.memories.request import Request, make_request
from memweave.memories.store import Store
from memweave.text.encoding import NotTextError
from memweave.transcripts import built_in_memory
from memweave.transcripts.base import ASSISTANT, FACT, Log, Message
from memweave.transcripts.exports import MANIFEST
from memweave.transcripts.formats import FORMATS, read_log
from memweave.transcripts.json_stream import INVALID, Reading, Source, sources_in
from memweave.transcripts.sanitize import keepable
from memweave.transcripts.turns import session_name
from memweave.types import ImportResult
from memweave.workspace.atomic import write_private
from memweave.workspace.citations import code_root
from memweave.workspace.git import checkout_of
from memweave.workspace.tombstones import CONVERSATION, PurgeWatch, read_tombstones
from memweave.workspace.workspace import Workspace, file_hash

_BATCH_LINES = 2000
_BATCH_CHARS = 500_000
_ONE_CONVERSATION = 10  # batches; a conversation up to that size is compared whole with what is stored
_ERASED = "turns and facts that were erased"
_UNKNOWN, _NOT_JSON = "files in no known format", "files that are not valid JSON"


class _Line(NamedTuple):
    format: str
    said: Message
    at: dt.datetime  # that of its file, if it has none
    place: int
    source: int


async def import_history(
    store: Store,
    filters: Filters,
    paths: Any,
    format: str | None,
    project: str | Path | None,
    dry_run: bool,
    shared: bool,
) -> ImportResult:
    """Store the turns of logs and exports. An export may name its own users."""
    validation.require(format is None or format in FORMATS, "format", f"one of {', '.join(FORMATS)}", format)
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths or []
    listed = isinstance(paths, list | tuple) and all(isinstance(path, str | os.PathLike) for path in paths)
    validation.require(listed, "paths", "a list of files and folders", paths)
    if not paths:  # agents' logs name no user
        await store.check_user(filters, shared)
    workspace = store.workspace
    job = _Job(workspace, replace(filters, all_scopes=False), format)  # it only says that no user is meant
    await asyncio.to_thread(job.find, paths, project)
    bookmark, purges = _Bookmark(workspace, job.identity), await asyncio.to_thread(PurgeWatch, workspace)
    done = 0 if dry_run else await asyncio.to_thread(bookmark.read)
    lines, imported, known, erased_in_all = job.lines(), 0, done, 0
    planned: set[tuple[str, int]] = set()  # in a dry run the index does not learn of earlier batches
    await asyncio.to_thread(lambda: next(itertools.islice(lines, done, done), None))
    batches = job.batches(lines)
    with Progress("Importing (kB)", job.size // 1000, shown=workspace.config.progress) as progress:
        shown_size = 0
        batch = await asyncio.to_thread(lambda: next(batches, []))
        while batch:
            storable = list(filter(None, batch))
            if any(not line.request.owner[0] for line in storable):
                await store.check_user(filters, shared)
            storing = store_imported(store, storable, purges, dry_run=dry_run)
            (new, erased), following = await both(storing, asyncio.to_thread(lambda: next(batches, [])))
            names = {(request.id, hash(request.text)) for request in new} - planned
            erased_in_all += erased
            imported, known = imported + len(names), known + len(storable) - len(names) - erased
            done, batch = done + len(batch), following
            if dry_run:
                planned |= names
            else:
                await asyncio.to_thread(bookmark.write, done)
            progress.advance(job.position // 1000 - shown_size)
            shown_size = job.position // 1000
    job.skipped[_ERASED] += erased_in_all
    if not dry_run:
        await asyncio.to_thread(bookmark.write, 0)
    if not done:
        raise ConfigError(job.why_nothing())
    return ImportResult(
        imported, known, job.conversations, dict(job.files), dict(+job.skipped), tuple(job.failures), dry_run
    )


class _Job:
    """The reading side of one import. Every method blocks."""

    def __init__(self, workspace: Workspace, filters: Filters, format: str | None) -> None:
        self._workspace, self._filters, self._format = workspace, filters, format
        self._sources: list[Source] = []
        self._notes: dict[Path, str] = {}  # the files of agents' built-in memories, each with its agent
        self._reading: Reading | None = None
        self._finished = 0  # bytes, of the sources before it
        self.files: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.failures: list[str] = []
        self.conversations, self.size, self.identity, self._searched = 0, 0, "", ""

    def find(self, paths: Sequence[str | Path], project: str | Path | None) -> None:
        found = [Path(os.path.abspath(os.path.expanduser(path))) for path in paths]
        self._searched = ", ".join(map(str, found))
        if not found:
            root = (
                Path(os.path.realpath(os.path.expanduser(project)))
                if project
                else code_root(self._workspace.root)
            )
            found = self._of_agents(root)
            self._searched = f"the logs of {root}"
        self._sources = list(
            dict.fromkeys(source for path in found for source in sources_in(path, self.skipped))
        )
        self.size = sum(source.size for source in self._sources)
        stamps = [(str(source), source.size, source.path.stat().st_mtime_ns) for source in self._sources]
        self.identity = file_hash(ascii([stamps, replace(self._filters, now=None), self._format]).encode())

    def _of_agents(self, root: Path) -> list[Path]:
        """The logs and the built-in memories of a project, in all of its worktrees."""
        checkout = checkout_of(root)
        is_top = checkout and checkout.top == root and checkout.is_genuine
        tops = (
            [root, checkout.main(), *(other.top for other in checkout.linked())]
            if checkout and is_top
            else [root]
        )
        formats = [known for name, known in FORMATS.items() if self._format in (None, name)]
        found = [log for known in formats for top in dict.fromkeys(tops) for log in known.logs_of(top)]
        notes = (pair for top in tops for pair in built_in_memory.of_project(top))
        self._notes = {file: agent for agent, file in notes if self._format in (None, agent)}
        for agent, folder in built_in_memory.of_all_projects():
            self.skipped[f"the memory of {agent} in {folder}, which is about all projects"] += 1
        if not (found or self._notes):
            raise ConfigError(f"no coding agent has a log of the project {root}; name a file or a folder")
        return [
            *sorted(found, key=lambda log: log.name if log.name.startswith("rollout-") else ""),
            *self._notes,
        ]

    @property
    def position(self) -> int:
        return self._finished + (self._reading.position if self._reading else 0)

    def lines(self) -> Iterator[_Line]:
        zone, roots = self._workspace.config.zone(), dict[str, str]()
        for number, source in enumerate(self._sources):
            skipped: Counter[str] = Counter()
            self._reading, last = Reading(source, skipped), dict[str, int]()  # each conversation's place
            try:
                saved = dt.datetime.fromtimestamp(source.path.stat().st_mtime, dt.UTC).astimezone(zone)
                log = Log(iter(self._reading), source.stem, zone, skipped, file=source.path, roots=roots)
                name: str | None
                if agent := self._notes.get(source.path):
                    name, turns = agent + BUILT_IN, built_in_memory.read_notes(source.path, agent)
                else:
                    name, turns = read_log(log, self._format)
                self.files.update([name] if name else [])
                for said in turns:
                    place = next_place(last.get(said.conversation, -1), is_answer=said.role == ASSISTANT)
                    if said.role != FACT:
                        self.conversations += said.conversation not in last
                        last[said.conversation] = place
                    yield _Line(name or "", said, said.at or saved, place, number)
            except (StorageError, OSError, NotTextError) as error:  # what came before the fault is kept
                self.failures.append(str(error))
            else:
                why = MANIFEST if skipped[MANIFEST] else _NOT_JSON if skipped[INVALID] else _UNKNOWN
                skipped = skipped - Counter({MANIFEST: skipped[MANIFEST]}) if name else Counter([why])
            self.skipped += skipped
            self._finished, self._reading = self._finished + source.size, None

    def batches(self, lines: Iterator[_Line]) -> Iterator[list[Imported | None]]:
        """None stands for each line that cannot be stored. A batch ends where a conversation does."""
        batch: list[Imported | None] = []
        size = 0
        for line in lines:
            fullness = max(len(batch) / _BATCH_LINES, size / _BATCH_CHARS)
            if fullness >= (_ONE_CONVERSATION if line.place > 1 else 1):
                yield batch
                batch, size = [], 0
            request = (self._fact if line.said.role == FACT else self._turn)(line)
            # Version 1.1 dated Cursor's turns by their file, so their times cannot tell which are stored.
            is_timed = bool(line.said.at) and line.format != "cursor"
            batch.append(Imported(request, line.place, is_timed, line.source) if request else None)
            size += len(request.text) if request else 0
        if batch:
            yield batch

    def why_nothing(self) -> str:
        if self.failures:
            return f"no turn was found: {self.failures[0]}"
        if self.files:
            return f"no turn was found in {self._searched}, read as {' and '.join(self.files)}"
        if self.skipped[MANIFEST]:
            return (
                f"{self._searched} only lists the parts of an export; download the conversations archive "
                "from the link in it, and import that zip file"
            )
        if self.skipped[_NOT_JSON]:
            return f"no turn was found in {self._searched}: the format is not known, and is not valid JSON"
        known = ", ".join(FORMATS)
        return f"no turn was found in {self._searched}: the format is not known ({known} are)"

    def _turn(self, line: _Line) -> Request | None:
        if (
            self._purged_turns.get((line.said.text, line.at), line.said.conversation)
            != line.said.conversation
        ):
            self.skipped[_ERASED] += 1
            return None
        if text := keepable(line.said.text, self._workspace.config):
            return turn_request(line.said._replace(text=text), line.at, line.format, "import", self._filters)
        self.skipped["turns with a secret, which the settings refuse"] += 1
        return None

    def _fact(self, line: _Line) -> Request | None:
        said, user = line.said, self._filters.user
        if user and (said.arguments or {}).get("user") != user and self._has_several_users:
            self.skipped[
                f"facts of users other than {user}; an import with no user keeps each one's own"
            ] += 1
            return None
        scope = {
            key: value
            for key in ("user", "agent", "namespace", "type")
            if (value := getattr(self._filters, key))
        }
        own = {"at": line.at, "via": "import"}
        arguments = cast(RememberArguments, {**(said.arguments or {}), **scope, **own})
        try:
            request = make_request(self._workspace, said.text, arguments, quiet=True)
        except ConfigError as error:
            self.skipped[f"facts that cannot be stored ({str(error).partition(', not ')[0][:120]})"] += 1
            return None
        file = imported_file(line.at.date(), line.format, *request.owner)
        file = built_in_file(line.format, *request.owner) if line.format.endswith(BUILT_IN) else file
        return replace(request, file=file, values={**request.values, "src": session_name(said.conversation)})

    @functools.cached_property
    def _has_several_users(self) -> bool:
        """One user's export may be stored under another name, but never several users' under one."""
        facts = (said.arguments or {} for said in self._read_ahead() if said.role == FACT)
        return len({fact["user"] for fact in facts if "user" in fact}) > 1

    @functools.cached_property
    def _purged_turns(self) -> dict[tuple[str, dt.datetime], str]:
        """The conversation of each turn of a purged one. A fork repeats them, with their very times."""
        purged = {t.session: t.at for t in read_tombstones(self._workspace, None) if t.kind == CONVERSATION}
        scope = (self._filters.user, self._filters.agent, self._filters.namespace)
        return {
            (said.text, said.at): said.conversation
            for said in (self._read_ahead() if purged else ())
            if said.at
            and said.at.timestamp() <= purged.get(session_key(*scope, session_name(said.conversation)), 0)
        }

    def _read_ahead(self) -> Iterator[Message]:
        again = _Job(self._workspace, self._filters, self._format)
        again._sources, again._notes = self._sources, self._notes
        return (line.said for line in again.lines())


class _Bookmark:
    """How many lines an interrupted import has stored. It only saves time: no line is ever stored twice."""

    def __init__(self, workspace: Workspace, identity: str) -> None:
        self._workspace, self._identity = workspace, identity

    def read(self) -> int:
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
            return max(int(json.loads(self._file().read_bytes())[self._identity]), 0)
        return 0

    def write(self, lines: int) -> None:
        file = self._file()
        with contextlib.suppress(StorageError):  # another import keeps its own there
            write_private(file, json.dumps({self._identity: lines}).encode() if lines else None)

    def _file(self) -> Path:
        return self._workspace.state_folder() / "import.json"
