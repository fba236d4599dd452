"""Commands that learn from conversations, and show the graph."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import click

from memweave.cli import output
from memweave.cli.app import (
    DURATION,
    PATH,
    command,
    invocation,
    llm_option,
    owner_options,
    read_input,
    run,
    scope_options,
    search_options,
    show,
)
from memweave.core.validation import MAX_GRAPH_DEPTH
from memweave.exceptions import ConfigError, StorageError
from memweave.text.display import count, one_line, printable
from memweave.types import Graph, LearnResult, Relation


@command("mem learn chat.json --user an", "mem learn chat.jsonl --llm-model gpt-4o-mini --dry-run")
@click.argument("file", type=PATH)
@scope_options
@click.option(
    "--conversation", metavar="NAME", help="The conversation's name. Default: a hash of its first messages."
)
@click.option("--instructions", metavar="TEXT", help="Tell the model what to keep, and how to word it.")
@search_options("metadata")
@click.option("--ttl", type=DURATION, help="Let the new memories expire after this long, such as 7d.")
@llm_option
@click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
@click.option("--pending", is_flag=True, help="Let each change wait for `mem approve`.")
def learn(file: str, **options: Any) -> None:
    """Turn the messages in FILE into memories.

    FILE is JSON or JSON Lines of messages, or a log that `mem import` reads. "-" reads standard input.
    """
    messages = _messages(file)
    result = run(lambda memory: memory.learn(messages, **options))
    show(result, _learned)
    if result.failures:
        raise click.exceptions.Exit(1)


@command("mem list --status pending --user an", "mem approve k3v9x2ab --user an")
@click.argument("id")
@owner_options
def approve(id: str, **scope: Any) -> None:
    """Carry out a pending change. `mem forget ID` rejects one."""
    show(run(lambda memory: memory.approve(id, **scope)), lambda m: f"Approved {output.memory(m)}")


@command("mem graph Acme", "mem graph An --user an --as-of 2025-06-01 --depth 2 --mermaid", reads=True)
@click.argument("entity", nargs=-1, metavar="[ENTITY]")
@owner_options
@search_options("as_of")
@click.option("--depth", type=click.IntRange(1, MAX_GRAPH_DEPTH), default=1, metavar="N", help="Default: 1.")
@click.option("--history", is_flag=True, help="Also the relations that have ended.")
@click.option("--mermaid", is_flag=True, help="Print a Mermaid diagram.")
def graph(entity: tuple[str, ...], mermaid: bool, **options: Any) -> None:
    """Show the relations around ENTITY, or all of them."""
    if mermaid and invocation().as_json:
        raise click.UsageError("--mermaid and --json exclude each other")
    found = run(lambda memory: memory.graph(" ".join(entity) or None, **options))
    show(found, _mermaid if mermaid else _around if entity else _relations)


def _messages(file: str) -> list[Any]:
    from memweave.learning.exchanges import read_transcript
    from memweave.transcripts.base import Log
    from memweave.transcripts.formats import read_file, read_log

    if os.path.isfile(file):
        with contextlib.suppress(StorageError):  # the strict reader below names the line
            name, turns = read_file(Path(file), None, skipped := Counter[str]())
            if name not in (None, "messages", "mem0"):
                said = [{"role": turn.role, "content": turn.text, "timestamp": turn.at} for turn in turns]
                for reason, number in skipped.items():
                    click.echo(one_line(f"warning: {file}: skipped {reason}: {number:,}"), err=True)
                return said
    messages = read_transcript(read_input(file), file)
    has_roles = any(isinstance(message, dict) and "role" in message for message in messages)
    if messages and not has_roles and read_log(Log(iter(messages), ""))[0] is None:
        raise ConfigError(f"{file}: no turn was found; its format is not known, and no message has a role")
    return messages


def _learned(result: LearnResult) -> str:
    lines = []
    for done in result.operations:
        text = " ".join(done.text.split())
        lines.append(one_line(f"{done.kind:<6} {done.id or '':<8}  {text}  (message {done.message})"))
        lines += [one_line(f"{'':<17}was: {done.old_text}")] if done.old_text else []
    lines += [f"{'LINK':<6} {link.id:<8}  {_sentence(link)}" for link in result.relations]
    changes = sum(done.kind != "NOOP" for done in result.operations)
    if result.extracted:
        remarks = [count(changes, "change"), f"{count(result.tokens_used, 'token')} used"]
    else:
        remarks = [f"{count(changes, 'turn')} stored as said, with no extraction"]
    remarks += [f"{count(result.messages_skipped, 'message')} learned before"] * bool(result.messages_skipped)
    remarks += [f"{count(len(result.failures), 'exchange')} failed"] * bool(result.failures)
    remarks += ["`mem approve ID` carries out each"] * bool(result.pending and changes)
    remarks += ["a dry run, so nothing was written"] * (result.diff is not None)
    return "\n".join([*lines, *([printable(result.diff)] if result.diff else []), f"{'; '.join(remarks)}."])


def _around(found: Graph) -> str:
    if not found.entities:
        return "No such entity in this scope."
    first = found.entities[0]
    about = ", ".join([*filter(None, [first.kind]), *(f"also {alias}" for alias in first.aliases)])
    title = output.style(one_line(first.name), bold=True) + one_line(f" ({about})" if about else "")
    return f"{title}\n{_relations(found)}"


def _relations(found: Graph) -> str:
    lines = (
        f"  {_sentence(link)}  {output.style(output.place(link.path, link.line, link.line), fg='cyan')}"
        for link in found.relations
    )
    return "\n".join(lines) or "No relations in this scope."


def _sentence(link: Relation) -> str:
    return one_line(f"{link.source} {link.relation} {link.target}{_period(link)}")


def _period(link: Relation) -> str:
    bounds = [f"{word} {day}" for word, day in (("since", link.since), ("until", link.until)) if day]
    return f" ({', '.join(bounds)})" if bounds else ""


def _mermaid(found: Graph) -> str:
    def label(text: str) -> str:
        return '"' + re.sub(r"[^\w ,.()-]", lambda mark: f"#{ord(mark[0])};", one_line(text)) + '"'

    nodes = {entity.name: f"n{number}" for number, entity in enumerate(found.entities)}
    edges = (
        f"{nodes[r.source]} -->|{label(r.relation + _period(r))}| {nodes[r.target]}" for r in found.relations
    )
    return "\n  ".join(["graph LR", *(f"{node}[{label(name)}]" for name, node in nodes.items()), *edges])
