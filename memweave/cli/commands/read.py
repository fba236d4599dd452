"""Commands that read the memory."""

from __future__ import annotations

import json
import re
from typing import Any

import click

from memweave.api.doctor import hidden_classes
from memweave.api.lifecycle import with_runtime
from memweave.api.memweave import MemWeave
from memweave.cli import output
from memweave.cli.app import (
    PATH,
    command,
    echo,
    file_argument,
    invocation,
    model_option,
    owner_options,
    print_json,
    quiet_option,
    run,
    run_option,
    scope_options,
    search_options,
    show,
)
from memweave.config import DEFAULT_CONTEXT_TOKENS
from memweave.core.filters import from_texts
from memweave.core.records import ANY_STATUS
from memweave.text.display import count, one_line, printable
from memweave.types import SearchResults
from memweave.workspace.settings import find_workspace

_LINE_RANGE = re.compile(r"(.+):(\d{1,12})(-(\d{1,12})?)?", re.DOTALL)


@command(
    'mem search "which database do we use?"',
    "mem search OPS-0712 --strategy keyword",
    'mem search "release plan" --since 2026-01-01 --json',
    reads=True,
)
@click.argument("query", nargs=-1, required=True, metavar="QUERY")
@search_options()
@run_option(
    "--snippet-chars",
    setting="query.snippet_max_chars",
    type=click.IntRange(1),
    metavar="N",
    help="Cut each result to N characters. Default: 700.",
)
@model_option
@quiet_option
def search(query: tuple[str, ...], **options: Any) -> None:
    """Find the lines that answer QUERY, by keyword and by meaning."""
    since, until = options["since"], options["until"]
    text, options["metadata"] = " ".join(query), from_texts(options["metadata"])
    if not text.strip():
        raise click.UsageError("QUERY is empty")
    if options["decay"] is False and options["decay_half_life_days"]:
        raise click.UsageError("--no-decay and --decay-half-life-days exclude each other")
    if since and until and since > until:
        raise click.UsageError(f"--since {since} is after --until {until}")

    async def work(memory: MemWeave) -> tuple[SearchResults, str, list[str]]:
        results = await memory.search(text, **options)
        filtered = any([since, until, *map(options.get, ("source_filter", "namespace", "type", "metadata"))])
        is_scoped = any(map(options.get, ("user", "agent", "all_scopes")))
        notices = [] if is_scoped else await with_runtime(memory, hidden_classes)
        return results, "" if results else await _why_nothing(memory, results, filtered), notices

    results, reason, notices = run(work)
    if invocation().as_json:
        print_json(results)
    else:
        echo(output.results(results, text, str(find_workspace(invocation().workspace))), nl=False)
    if reason:
        echo(printable(reason), err=invocation().as_json)
    for notice in notices:
        echo(notice, err=True)


async def _why_nothing(memory: MemWeave, results: SearchResults, filtered: bool) -> str:
    if not results.best_score and not await memory.files():
        return (
            f"No results: no Markdown is indexed in {memory.config.workspace_dir}. Name a folder with -w DIR."
        )
    among = " among the notes that pass the filters" if filtered else ""
    best = int(results.best_score * 100) / 100  # rounding up could reach the threshold
    threshold = f"the threshold (--min-score) is {results.min_score:g}"
    return f"No results{among}: the best score was {best:.2f} and {threshold}."


@command("mem get MEMORY.md", "mem get memory/2026-04-10.md:3-8", reads=True)
@click.argument("place", type=PATH, metavar="PATH[:FIRST-LAST]")
@owner_options
def get(place: str, **scope: Any) -> None:
    """Print a memory file, or some of its lines."""
    path, first, last = place, None, None
    if found := _LINE_RANGE.fullmatch(place):
        path, first = found[1], int(found[2])
        last = int(found[4]) if found[4] else None if found[3] else first
        if first < 1 or (last is not None and last < first):
            raise click.UsageError("lines count from 1, and FIRST cannot be above LAST")
    excerpt = run(
        lambda memory: memory.get(file_argument(path, memory.config.workspace_dir), first, last, **scope)
    )
    show(excerpt, lambda found: printable(found.text))
    if excerpt.hidden_lines and not invocation().as_json:
        echo(f"Left blank: {count(excerpt.hidden_lines, 'line')} that --all-scopes shows.", err=True)


@command("mem files", "mem files --source sessions --json", reads=True)
@click.option("--source", metavar="NAME", help="Only this source: memory, a subfolder, or external.")
def files(source: str | None) -> None:
    """List the memory's files."""
    found = run(lambda memory: memory.files(source=source))
    show(found, lambda found: output.files(found) + count(len(found), "file"))


@command(
    "mem list --user an", "mem list --tasks open", "mem list --type decision --json", name="list", reads=True
)
@scope_options
@search_options("metadata", "since", "until", "as_of")
@click.option("--tasks", type=click.Choice(["open", "done"]), help="Only tasks.")
@click.option("--pinned", is_flag=True, help="Only pinned memories.")
@click.option("--status", type=click.Choice(ANY_STATUS), default="active", help="Default: active.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Only the newest N, or with --after the next N.",
)
@click.option("--after", metavar="ID", help='Go on after this memory; "" starts at the oldest.')
def list_memories(**options: Any) -> None:
    """List memories with their ids, the oldest first."""
    options["metadata"] = from_texts(options["metadata"])
    found = run(lambda memory: memory.list_memories(**options))
    show(found, lambda found: "\n".join(map(output.memory, found)) or "No memories in this scope.")


@command("mem show k3v9x2ab --user an", name="show", reads=True)
@click.argument("id")
@owner_options
def show_memory(id: str, **scope: Any) -> None:
    """Print one memory."""
    show(run(lambda memory: memory.show(id, **scope)), output.memory)


@command(
    "mem sessions --since 2026-04-07 --until 2026-04-07", "mem sessions --branch main --path src/", reads=True
)
@click.argument("id", required=False)
@scope_options
@search_options("since", "until")
@click.option("--branch", metavar="NAME", help="Only sessions on this git branch.")
@click.option("--path", metavar="GLOB", help="Only sessions that changed these files or folders.")
def sessions(id: str | None, **options: Any) -> None:
    """List agents' sessions, the newest first. With ID, print one, and what the hooks added to it."""
    found = run(lambda memory: memory.sessions(id, **options))
    show(found, lambda found: "\n".join(map(output.session, found)) or "No sessions found.")


@command("mem users --json", reads=True)
def users() -> None:
    """List the users on whom anything is held."""
    show(run(MemWeave.users), lambda names: "\n".join(map(one_line, names)))


@command("mem export --user an > an.jsonl", reads=True)
@click.option("--user", required=True, metavar="NAME", help="Whose memories to print.")
@click.option("--agent", metavar="NAME", help="Only those that are private to this agent of theirs.")
def export(**scope: Any) -> None:
    """Print all that is held on a user as JSON Lines, which `mem remember --batch` loads again."""
    text = run(lambda memory: memory.export(**scope))
    show(list(map(json.loads, text.splitlines())), lambda _: text.removesuffix("\n"))


@command("mem context --user an", 'mem context "quarterly report" --user an --max-tokens 500', reads=True)
@click.argument("query", nargs=-1, metavar="[QUERY]")
@scope_options
@search_options("also", "as_of")
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    default=DEFAULT_CONTEXT_TOKENS,
    metavar="N",
    help=f"Default: {DEFAULT_CONTEXT_TOKENS}.",
)
def context(query: tuple[str, ...], **options: Any) -> None:
    """Print the memories that bear on QUERY as a block for a prompt, or with no QUERY a briefing."""
    block = run(lambda memory: memory.context(" ".join(query), **options))
    show({"context": block}, lambda value: value["context"])
