"""Format results for a terminal, and changes for a pull request."""

from __future__ import annotations

import datetime as dt
import os
import re
import textwrap
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import click

from memweave.core.filters import is_chat
from memweave.core.request_context import variables
from memweave.markdown.inline import without_bullet
from memweave.search.query import ParsedQuery, read_question
from memweave.search.searcher import pieces
from memweave.text.display import count, one_line, printable
from memweave.transcripts.turns import each_turn_once
from memweave.types import (
    DEFAULT_IMPORTANCE,
    DEFAULT_TYPE,
    AgentSession,
    Change,
    Commit,
    FileInfo,
    Finding,
    IndexResult,
    Memory,
    Removal,
    SearchResult,
    StoreStatus,
)

_CHANGE_LOOKS = {"added": ("+", "green"), "changed": ("~", "yellow"), "forgotten": ("-", "red")}
# Of a changed memory, these values are shown in another way or not at all. Any other is shown as old → new.
_NOT_COMPARED = re.compile("id|text|path|.*_line|type|date|at|task|rev|replaced_by|origin|reason|author")
_REVIEWED = [item.name for item in fields(Memory) if item.compare and not _NOT_COMPARED.fullmatch(item.name)]
_STATUS_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}

_MOST_CHARS = 60_000  # GitHub refuses a comment of over 65,536
_TEXT_CHARS = 1000
_ACTIVE = re.compile(r"[\\`*_\[\]<>~|$&]|(?<!\w)[@#!](?=\w)|:(?=//)|(?<=\bwww)\.")


def style(text: str, **look: Any) -> str:
    return text if variables().get("NO_COLOR") else click.style(text, **look)


def place(path: str, first: int, last: int) -> str:
    return one_line(f"{path}:{first}" + (f"-{last}" if last != first else ""))


def results(hits: Sequence[SearchResult], query: str, workspace: str) -> str:
    question = read_question(query, dt.date.today())
    return "\n".join(_result(hit, question, workspace) for hit in each_turn_once(hits))


def _result(hit: SearchResult, query: ParsedQuery, workspace: str) -> str:
    path = hit.path if hit.workspace == workspace else os.path.join(hit.workspace, hit.path)
    head = [
        style(place(path, hit.start_line, hit.end_line), fg="cyan", bold=True),
        style(str(hit.date or "evergreen"), dim=True),
        style(f"{hit.score:.2f}", fg="green"),
        *(style(one_line(label), dim=True) for label in (hit.id, *_owners(hit)) if label),
        *[style("stale", fg="red")] * hit.stale,
    ]
    if hit.status != "active":
        head.append(
            style(one_line(f"replaced by {hit.replaced_by}" if hit.replaced_by else hit.status), fg="red")
        )
    if hit.heading and hit.heading != str(hit.date):
        head.append(_highlighted(one_line(hit.heading.removeprefix(f"{hit.date} > ")), query, dim=True))
    lines = [f"  {line}" for line in _highlighted(printable(hit.snippet), query).split("\n")]
    asked, answered = ([_partner(turn, query)] if turn else [] for turn in (hit.question, hit.answer))
    lines = [*asked, *lines, *answered]
    if hit.explanation:
        parts = (f"{name.replace('_', ' ')} {value:.2f}" for name, value in hit.explanation.items())
        lines.append(style("  " + " · ".join(parts), fg="magenta"))
    order = "later" if hit.date else "perhaps later"
    for note in hit.later:
        where = note.id or place(note.path, note.start_line, note.end_line)
        text = printable(" ".join(without_bullet(note.snippet).split()))
        lines.append(f"    {style(f'{order}, {note.date}, {where}:', dim=True)} {_highlighted(text, query)}")
    return "\n".join(["  ".join(head), *lines]) + "\n"


def _partner(turn: SearchResult, query: ParsedQuery) -> str:
    return f"    {_highlighted(printable(' '.join(turn.snippet.split())), query, dim=True)}"


def _highlighted(text: str, query: ParsedQuery, **rest: Any) -> str:
    looks = (rest, {"fg": "yellow", "bold": True})
    return "".join(
        style(piece, **looks[n % 2]) if piece and looks[n % 2] else piece
        for n, piece in enumerate(pieces(text, query))
    )


def memory(found: Memory) -> str:
    facts = [str(found.date or "evergreen"), *_owners(found)]
    facts += ["pinned"] * found.pinned + [found.status] * (found.status != "active")
    facts += ["stale"] * found.stale + [f"cites {cited.rpartition('@')[0] or cited}" for cited in found.cite]
    facts += [f"for {', '.join(found.paths)}"] if found.paths and not is_chat(found) else []
    facts += [f"importance {found.importance:g}"] * (found.importance != DEFAULT_IMPORTANCE)
    facts += [f"expires {found.expires:%Y-%m-%d %H:%M}"] if found.expires else []
    facts += [f"{key}={value}" for key, value in found.metadata.items()]
    where = style(place(found.path, found.start_line, found.end_line), fg="cyan")
    head = f"{style(found.id, bold=True)}  {where}  {style(one_line('  '.join(facts)), dim=True)}"
    return f"{head}\n  {worded(found)}"


def session(found: AgentSession) -> str:
    when = f"{found.start:%a %Y-%m-%d %H:%M}" if found.start else ""
    head = one_line("  ".join(filter(None, [when, found.agent, found.branch])))
    rows = (
        []
        if found.exchanges
        else [("Goal", found.goal), ("Outcome", found.outcome), ("Files", ", ".join(found.files))]
    )
    for exchange in found.exchanges:
        rows += [
            (f"{exchange.at:%H:%M} User" if exchange.at else "User", exchange.prompt or "(not recorded)")
        ]
        rows += [("User, refusing a call", text) for text in exchange.refusals]
        rows += [("Failed", failure) for failure in exchange.failed]
        rows += [("Changed", ", ".join(exchange.files)), ("Assistant", exchange.answer)]
    for added in found.added:
        texts = [
            f"\n{memory.id}  {textwrap.shorten(memory.text, 100, placeholder='…')}"
            for memory in added.memories
        ]
        reminder = added.reminder and f"a reminder, after {added.reminder}"
        rows.append((f"{added.at:%H:%M} Added by the {added.event} hook", reminder or "".join(texts)))
    lines = (
        f"  {style(label + ':', dim=True)} " + printable(text).replace("\n", "\n    ")
        for label, text in rows
        if text
    )
    return "\n".join([f"{style(one_line(found.id), bold=True)}  {style(head, dim=True)}", *lines])


def worded(found: Memory, indent: str = "  ") -> str:
    labels = [
        {"open": " ", "done": "x"}.get(found.task or ""),
        found.type if found.type != DEFAULT_TYPE else None,
    ]
    return printable("".join(f"[{label}] " for label in labels if label) + found.text).replace(
        "\n", f"\n{indent}"
    )


def _owners(found: Memory | SearchResult) -> list[str]:
    named = {"user": found.user, "agent": found.agent, "namespace": found.namespace, "via": found.via}
    return [f"{kind} {name}" for kind, name in named.items() if name]


def removal(done: Removal) -> str:
    verb = "Would remove" if done.dry_run else "Removed"
    files = f" and {count(len(done.files_deleted), 'file')}" if done.files_deleted else ""
    return f"{verb} {count(len(done.memories), 'memory')}{files}. {done.notice}".strip()


def changes(found: Sequence[Change]) -> str:
    return "\n".join(map(_change, found))


def _change(change: Change) -> str:
    sign, colour = _CHANGE_LOOKS[change.kind]
    before, after = change.before, change.after
    latest = after or before
    assert latest
    about = "  ".join([place(latest.path, latest.start_line, latest.end_line), *_owners(latest)])
    lines = [
        f"{style(f'{sign} {change.id}', fg=colour)}  {worded(latest, '    ')}  "
        f"{style(one_line(about), dim=True)}"
    ]
    notes = (printable(f"{name}: {text}").replace("\n", "\n    ") for name, text in remarks(change))
    return "\n".join([*lines, *(style(f"    {note}", dim=True) for note in notes)])


def remarks(change: Change) -> list[tuple[str, str]]:
    """What a reviewer needs to know of a change besides its text, each with its label."""
    before, after, found = change.before, change.after, []
    if before and after and change.kind == "changed":
        found += [("was", worded(before, ""))] * (worded(before) != worded(after))
        differing = ((name, getattr(before, name), getattr(after, name)) for name in _REVIEWED)
        found += [(name, one_line(f"{old} → {new}")) for name, old, new in differing if old != new]
    named = (("replaced by", after.replaced_by), ("reason", after.reason)) if after else ()
    return found + [(name, one_line(text)) for name, text in named if text]


def commits(found: Sequence[Commit]) -> str:
    blocks = []
    for commit in found:
        made = f"{commit.at:%Y-%m-%d %H:%M}  {commit.author}  " if commit.at else ""
        subject = commit.message.partition("\n")[0]
        head = style((commit.rev or "-" * 8)[:8], fg="yellow") + one_line(f"  {made}{subject}")
        blocks.append(f"{head}\n{changes(commit.changes)}".strip())
    return "\n\n".join(blocks)


def index_result(result: IndexResult) -> str:
    files = f"Indexed {result.files_indexed:,} of {count(result.files_scanned, 'file')}"
    files += f", removed {result.files_deleted:,}" if result.files_deleted else ""
    files += f", could not read {result.files_failed:,}" if result.files_failed else ""
    chunks = f"{result.embeddings_computed:,} embedded, {result.embeddings_cached:,} from the cache"
    chunks += f", {result.embeddings_pending:,} pending" if result.embeddings_pending else ""
    return (
        f"{files}: {count(result.chunks_created, 'chunk')} ({chunks}) in {result.duration_ms / 1000:.1f} s."
    )


def files(found: Sequence[FileInfo]) -> str:
    width = max((len(file.source) for file in found), default=0)
    return "".join(
        f"{file.date or ('evergreen' if file.is_evergreen else 'by heading')!s:<10}  "
        f"{one_line(file.source):<{width}}  "
        f"{count(file.chunks, 'chunk'):>12}  {style(one_line(file.path), fg='cyan')}\n"
        for file in found
    )


def status(found: StoreStatus) -> str:
    rows = {
        "Workspace": found.workspace_dir,
        **({"Personal folder": found.personal_dir} if found.personal_dir else {}),
        "Index": f"{found.db_path} ({found.index_bytes / 1e6:.1f} MB)",
        "Up to date": "no; the next search or `mem index` reads the changes" if found.dirty else "yes",
        "Files": f"{found.files:,}",
        "Chunks": f"{found.chunks:,}",
        "Search": found.search_mode,
        "Model": f"{found.model} ({found.provider})" if found.model else "none",
        "Cached vectors": f"{found.cache_entries:,}",
        "Pending vectors": f"{found.embeddings_pending:,}",
        "Tokens used": f"{found.tokens_used:,}",
    }
    return "\n".join(f"{style(f'{name:<16}', dim=True)} {one_line(value)}" for name, value in rows.items())


def findings(found: Sequence[Finding]) -> str:
    return "\n".join(
        style(f"{item.status:<8}", fg=_STATUS_COLOURS[item.status])
        + f"{item.check:<9}{one_line(item.message)}"
        for item in found
    )


def trust(done: dict[str, Any]) -> str:
    title, listed = (
        ("No longer allowed", done["revoked"]) if done["revoked"] else ("Allowed", done["trusted"])
    )
    if not listed:
        return one_line(f"Nothing outside {done['workspace']} is allowed through `mem trust`.")
    lines = (f"  {request}{' (new)' if request in done['added'] else ''}" for request in listed)
    return "\n".join(map(one_line, [f"{title} for {done['workspace']}:", *lines]))


def as_markdown(changes: Sequence[Change]) -> str:
    if not changes:
        return ""
    lines, size, shown = [f"### Memory: {count(len(changes), 'change')}"], 0, 0
    for kind in ("added", "changed", "forgotten"):
        items = [_item(change) for change in changes if change.kind == kind]
        lines += [f"\n**{kind.title()}**\n"] * bool(items)
        for item in items:
            if (size := size + len(item)) <= _MOST_CHARS:
                lines.append(item)
                shown += 1
    rest = len(changes) - shown
    return "\n".join(lines + [f"\nAnd {count(rest, 'more change')}, which `mem diff` lists."] * bool(rest))


def _item(change: Change) -> str:
    latest = change.after or change.before
    assert latest
    about = [
        change.id,
        change.path,
        latest.author and f"by {latest.author}",
        latest.status == "pending" and "pending",
    ]
    source = ", ".join(_inert(part) for part in about if part)
    if any(memory and (memory.user or memory.agent) for memory in (change.before, change.after)):
        return f"- A private memory, which is not quoted here ({source})"  # a comment is read more widely
    text = _inert(worded(latest))
    head = f"- ~~{text}~~ ({source})" if change.kind == "forgotten" else f"- “{text}” ({source})"
    return "\n".join([head, *(f"  - {name}: {_inert(said)}" for name, said in remarks(change))])


def _inert(text: str) -> str:
    """A backslash does not stop a mention or a bare link, so those get a word joiner instead."""
    line = " ".join(printable(text).split())
    line = line if len(line) <= _TEXT_CHARS else f"{line[:_TEXT_CHARS]}…"
    return _ACTIVE.sub(lambda found: f"{found[0]}&#8288;" if found[0] in "@#!:." else f"\\{found[0]}", line)
