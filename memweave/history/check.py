"""`check`: the faults that should stop a merge. It reads the files themselves, and takes no lock."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence

from memweave.core.paths import is_personal
from memweave.exceptions import GitError, StorageError
from memweave.history.log import History
from memweave.history.merges import Unsettled, unsettled
from memweave.history.repository import Repository
from memweave.markdown.note import CONFLICT_MARKER, Note, Part
from memweave.text.redaction import secrets_in
from memweave.types import Fault
from memweave.workspace.discovery import membership
from memweave.workspace.workspace import Workspace

NOT_A_SECRET = "<!-- not a secret -->"


def check(history: History, *, staged: bool) -> list[Fault]:
    workspace, repositories = history.workspace, history.repositories
    faults: list[Fault] = []
    notes = []
    for path, data in sorted(
        _staged(workspace, repositories) if staged else _on_disk(workspace, repositories)
    ):
        try:
            notes.append(workspace.note(path, workspace.read_file(path) if data is None else data))
        except StorageError as error:
            faults.append(Fault(path, 1, "unreadable", str(error).removeprefix(f"{path}: ")))
        except FileNotFoundError:
            continue
    faults += [fault for note in notes for find in (_markers, _secrets, _hidden) for fault in find(note)]
    return sorted([*faults, *_versions(history, notes)], key=lambda fault: (fault.path, fault.line))


def _staged(workspace: Workspace, repositories: Sequence[Repository]) -> Iterator[tuple[str, bytes | None]]:
    """A file that is not merged yet has no staged version, so the one on the disk stands in."""
    is_memory = membership(workspace.config)
    for git in repositories:
        yield from git.staged(is_memory).items()


def _on_disk(workspace: Workspace, repositories: Sequence[Repository]) -> Iterator[tuple[str, bytes | None]]:
    """What is personal, or what git ignores, never reaches a merge."""
    paths = {path for path in workspace.scan().files if not (os.path.isabs(path) or is_personal(path))}
    for git in repositories:
        with contextlib.suppress(GitError):  # it refuses a path behind a link
            paths -= git.ignored(paths)
    return ((path, None) for path in paths)


def _markers(note: Note) -> Iterator[Fault]:
    is_open = False
    for number, line in enumerate(note.lines, 1):
        if line.startswith(("<<<<<<< ", ">>>>>>> ")) and CONFLICT_MARKER.fullmatch(line):
            if line[0] == "<" or not is_open:
                yield Fault(note.path, number, "conflict", "git's conflict markers are still here")
            is_open = line[0] == "<"


def _secrets(note: Note) -> Iterator[Fault]:
    text, line, counted = "\n".join(note.lines), 0, 0
    for start, _, kind in secrets_in(text):
        line, counted = line + text.count("\n", counted, start), start
        if NOT_A_SECRET not in note.lines[line]:
            advice = f"take it out, or end the line with {NOT_A_SECRET}"
            yield Fault(note.path, line + 1, "secret", f"this looks like a secret ({kind}); {advice}")


def _hidden(note: Note) -> Iterator[Fault]:
    lines = [1] if note.hidden else [part.memory.start_line for part in note.parts if part.hidden]
    cause = "the front matter's scope" if note.hidden else "this line's mem comment, or its parent's,"
    return (
        Fault(note.path, line, "scope", f"{cause} cannot be read, so nobody recalls it") for line in lines
    )


def _versions(history: History, notes: Sequence[Note]) -> Iterator[Fault]:
    found = unsettled(history, notes)
    yield from _repeated_ids(notes, found)
    for parts in found.conflicts:
        first, last = parts[0].memory, parts[-1].memory
        if parts[0].kind == "preference":
            message = f"{first.type} has another value on line {last.start_line}; set it again, or delete one"
        elif first.id != last.id:
            advice = f"decide with `mem resolve {first.id} {last.id}`, or delete one"
            message = (
                f"both sides of a merge changed this line, and line {last.start_line} is the other; {advice}"
            )
        else:
            continue
        yield Fault(first.path, first.start_line, "conflict", message)


def _repeated_ids(notes: Iterable[Note], merged: Unsettled) -> Iterator[Fault]:
    """Outdated lines are numbered, as `resolve` numbers them, but are a fault only if disputed."""
    disputed = {parts[0].memory.id for parts in merged.conflicts}
    settled = {id(part) for part in merged.superseded}
    versions: dict[str, list[Part]] = {}
    for part in (
        part for note in notes for part in note.parts if "id" in part.entry.fields and not part.hidden
    ):
        versions.setdefault(part.memory.id, []).append(part)
    for name, parts in versions.items():
        in_question = [
            part for part in parts if (part.counts and id(part) not in settled) or name in disputed
        ]
        for number, part in enumerate(parts, 1) if len(in_question) > 1 else ():
            message = (
                f"version {number} of {len(parts)} of {name}; `mem resolve {name} --take {number}` keeps it"
            )
            yield Fault(part.memory.path, part.memory.start_line, "id", message, name)
