"""Commands that change the memory, and decide conflicts."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from memweave.cli import output
from memweave.cli.app import (
    DURATION,
    FRACTION,
    PATH,
    as_table,
    cli,
    command,
    enter_project,
    examples,
    llm_option,
    owner_options,
    read_input,
    reason_option,
    run,
    scope_options,
    search_options,
    show,
)
from memweave.config import DEFAULT_CONFLICTS
from memweave.core.validation import MAX_RESULTS
from memweave.exceptions import ConfigError
from memweave.markdown.inline import without_bullet
from memweave.text.display import count, one_line
from memweave.text.encoding import split_lines
from memweave.types import Conflict, Memory, Removal, Resolution, TidyResult
from memweave.workspace.citations import split_place

_importance_option = click.option(
    "--importance", type=FRACTION, metavar="X", help="From 0 to 1. Default: 0.5."
)
_ttl_option = click.option(
    "--ttl", type=DURATION, help="Expire after this long, such as 12h or 7d, or never."
)
_cite_option = click.option(
    "--cite",
    type=PATH,
    multiple=True,
    callback=lambda context, option, places: [*map(_from_here, places)] or None,
    metavar="PATH[:FIRST-LAST]",
    help="The code that it is about. It is marked stale when that text changes. Repeatable.",
)
_path_option = click.option(
    "--path",
    "paths",
    multiple=True,
    callback=lambda context, option, globs: [*globs] or None,
    metavar="GLOB",
    help="The files or folders that it applies to, from the repository's root. Repeatable.",
)
_pending_option = click.option("--pending", is_flag=True, help="Only propose it, until `mem approve`.")
_dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would be deleted.")
_everyone_option = click.option(
    "--all-scopes", is_flag=True, help="No user is meant, though require_user is set."
)
_user_option = click.option(
    "--user", metavar="NAME", help="Whose preferences. Default: those that all users share."
)

_limit_option = click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, MAX_RESULTS),
    default=DEFAULT_CONFLICTS,
    metavar="N",
    help=f"How many pairs. Default: {DEFAULT_CONFLICTS}.",
)


@command(
    'mem remember "We cache with Valkey." --type decision',
    'mem remember "Prefers short answers." --user an --pin',
    'mem remember "The limit is 200 a minute." --replaces k3v9x2ab',
    'mem remember "Retries back off for up to a minute." --cite src/retry.py:10-24',
    'mem remember "Migrations must be reversible." --type rule --path "migrations/*.sql"',
    "mem remember --batch export.jsonl",
)
@click.argument("text", nargs=-1, metavar="TEXT")
@scope_options
@click.option("--shared", is_flag=True, help="With --agent: let the user's other agents see it.")
@click.option("--replaces", metavar="ID", help="Forget this memory in favour of the new one.")
@reason_option
@click.option("--pin", "pinned", flag_value=True, default=None, help="Put it in every context.")
@_importance_option
@_ttl_option
@_cite_option
@_path_option
@_pending_option
@search_options("metadata")
@click.option("--file", metavar="PATH", help="Append to this file of the workspace.")
@click.option("--batch", metavar="FILE", help="Store each line of FILE, which is text or JSON Lines.")
def remember(text: tuple[str, ...], batch: str | None, **options: Any) -> None:
    """Store TEXT as a memory. "-" reads standard input."""
    if batch is None:
        words = _text(text)
        show(run(lambda memory: memory.remember(words, **options)), _remembered)
        return
    if text:
        raise click.UsageError("give TEXT or --batch, not both")
    items = _batch(batch)
    show(run(lambda memory: memory.remember_many(items, **options)), _imported)


@command('mem update k3v9x2ab "We cache with Valkey 8." --reason upgraded', "mem update k3v9x2ab --pin")
@click.argument("id")
@click.argument("text", nargs=-1, metavar="[TEXT]")
@owner_options
@click.option("--type", metavar="NAME", help="Its new type, such as decision.")
@reason_option
@click.option("--pin/--unpin", "pinned", default=None, help="Put it in every context, or stop that.")
@_importance_option
@_ttl_option
@_cite_option
@_path_option
@_pending_option
@search_options("metadata")
def update(id: str, text: tuple[str, ...], **options: Any) -> None:
    """Rewrite a memory in place. It keeps its id."""
    words = _text(text) if text else None
    done = run(lambda memory: memory.update(id, words, **options))
    show(done, lambda m: f"{'Updated' if m.id == id.strip() else 'Proposed'} {output.memory(m)}")


@command('mem forget k3v9x2ab --reason "no longer true"')
@click.argument("id")
@owner_options
@reason_option
@_pending_option
@click.option("--revive", is_flag=True, help="Bring back the memory that this one replaced.")
def forget(id: str, **options: Any) -> None:
    """Stop recalling a memory. It stays in its file, struck through, until `mem purge`."""
    show(run(lambda memory: memory.forget(id, **options)), _forgotten)


@command("mem prune --all-scopes --dry-run", "mem prune --max-age episodic=90d --duplicates")
@scope_options
@click.option(
    "--max-age",
    multiple=True,
    metavar="TYPE=AGE",
    callback=as_table,
    help="Also delete unpinned memories older than this.",
)
@click.option("--duplicates", is_flag=True, help="Also delete repeated memories.")
@search_options("as_of")
@_dry_run_option
def prune(**options: Any) -> None:
    """Remove this scope's expired memories from the files."""
    show(run(lambda memory: memory.prune(**options)), _listed)


@command(
    "mem purge k3v9x2ab",
    "mem purge --user an --yes",
    "mem purge --forgotten --all-scopes --dry-run",
    locates=False,
)
@click.argument("id", required=False)
@click.option("--conversation", metavar="NAME", help="Erase all that came from this conversation.")
@click.option("--forgotten", is_flag=True, help="Erase only the forgotten memories of the scope.")
@click.option("--yes", is_flag=True, help="Erase all of --user or --agent without asking.")
@scope_options
@_dry_run_option
def purge(id: str | None, yes: bool, **options: Any) -> None:
    """Erase the memory ID from the files and the index for good.

    With no ID or conversation, erase all of --user or --agent, after asking. With none of them, erase the
    forgotten memories.
    """
    enter_project()  # but not its namespace: an erasure covers all projects
    owner = " and ".join(f"the {key} {options[key]}" for key in ("user", "agent") if options[key])
    is_narrowed = id is not None or options["conversation"] is not None or options["forgotten"]
    if owner and not (is_narrowed or yes or options["dry_run"]):
        if not sys.stdin.isatty():
            raise click.UsageError(
                f"with no ID, this erases all that is held on {owner}; add --yes to do that"
            )
        preview: dict[str, Any] = options | {"dry_run": True}
        planned = run(lambda memory: memory.purge(**preview))
        question = f"Erase all {count(len(planned.memories), 'memory')} of {owner} for good?"
        click.confirm(one_line(question), abort=True, err=True)
    done = run(lambda memory: memory.purge(id, **options))
    show(done, _listed if options["dry_run"] else output.removal)


@cli.group(epilog=examples("mem prefs set currency VND --user an", "mem prefs get --user an"))
def prefs() -> None:
    """Read and set preferences: exact values for each user, such as a currency."""


@command(
    "mem prefs set currency VND --user an", "mem prefs set decimals 2 --user an", name="set", group=prefs
)
@click.argument("key")
@click.argument("value")
@_user_option
@_everyone_option
def set_preference(key: str, value: str, user: str | None, all_scopes: bool) -> None:
    """Set KEY. A VALUE that is JSON, such as 2 or true, keeps its type."""
    from memweave.markdown.mark import read_value

    show(
        run(lambda memory: memory.set_preference(user, key, read_value(value), all_scopes=all_scopes)),
        _preferences,
    )


@command("mem prefs get --user an", "mem prefs get currency --user an", name="get", group=prefs, reads=True)
@click.argument("key", required=False)
@_user_option
@_everyone_option
def get_preferences(key: str | None, user: str | None, all_scopes: bool) -> None:
    """Print all preferences, or the value of KEY."""
    values = run(lambda memory: memory.preferences(user, all_scopes=all_scopes))
    if key is None:
        show(values, _preferences)
    else:
        show({key: values[key]} if key in values else {}, lambda one: "".join(map(_value, one.values())))


@command("mem prefs unset currency --user an", name="unset", group=prefs)
@click.argument("key")
@_user_option
@_everyone_option
def unset_preference(key: str, user: str | None, all_scopes: bool) -> None:
    """Remove KEY."""
    show(run(lambda memory: memory.unset_preference(user, key, all_scopes=all_scopes)), _preferences)


def _from_here(place: str) -> str:
    """Take a cited path from the current folder if it exists there, or else from the repository."""
    return os.path.join(os.getcwd(), place) if os.path.lexists(split_place(place)[0]) else place


def _text(words: tuple[str, ...]) -> str:
    text = read_input("-") if words == ("-",) else " ".join(words)
    if not text.strip():
        raise click.UsageError("TEXT is empty")
    return text


def _batch(name: str) -> list[Any]:
    from memweave.markdown.mark import read_value

    text = read_input(name)
    if isinstance(whole := read_value(text), list | dict):
        return whole if isinstance(whole, list) else [whole]
    items, lines = [], [line.strip() for line in split_lines(text)]
    is_json = any(line.startswith('{"') for line in lines)  # in JSON Lines, a line of plain text is an error
    for number, line in enumerate(lines, 1):
        try:
            items += [json.loads(line) if is_json else without_bullet(line)] if line else []
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{name}:{number}: not valid JSON ({error}); nothing was stored") from None
    return items


def _remembered(memory: Memory) -> str:
    lines = [f"{'Already known as' if memory.duplicate else 'Remembered'} {output.memory(memory)}"]
    if memory.related:
        lines += ["", f"Related (if this outdates one, run `mem resolve ID {memory.id} --replace`):"]
        lines += map(output.memory, memory.related)
    return "\n".join(lines)


def _forgotten(memory: Memory) -> str:
    if memory.status == "pending":
        return f"Proposed to forget it, as {output.memory(memory)}"
    lines = [f"Forgot {output.memory(memory)}"]
    for old in memory.related:
        advice = f"It had replaced this, which `mem forget {memory.id} --revive` brings back:"
        lines += ["Brought back:" if old.status == "active" else advice, output.memory(old)]
    return "\n".join(lines)


def _imported(memories: list[Memory]) -> str:
    known = sum(memory.duplicate for memory in memories)
    return f"Remembered {count(len(memories) - known, 'memory')}; {known:,} already known."


def _listed(removal: Removal) -> str:
    return "\n".join([*map(output.memory, removal.memories), output.removal(removal)])


def _preferences(values: dict[str, Any]) -> str:
    return (
        "\n".join(f"{one_line(key)}: {_value(value)}" for key, value in values.items()) or "No preferences."
    )


def _value(value: Any) -> str:
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


@command("mem conflicts", "mem conflicts --user an -n 5 --json", reads=True)
@scope_options
@_limit_option
@click.option("--decided", is_flag=True, help="List the past decisions instead.")
def conflicts(decided: bool, **options: Any) -> None:
    """List undecided pairs in which the later memory may outdate the earlier, the likeliest first."""
    if decided:
        show(run(lambda memory: memory.resolutions(**options)), _decided)
    else:
        show(run(lambda memory: memory.conflicts(**options)), _conflicts)


@command(
    "mem resolve p7d2m4qe k3v9x2ab --replace",
    "mem resolve p7d2m4qe k3v9x2ab --keep-both",
    "mem resolve p7d2m4qe k3v9x2ab --undo",
    "mem resolve k3v9x2ab --take 2",
)
@click.argument("old")
@click.argument("new", required=False)
@click.option("--replace", is_flag=True, help="NEW makes OLD untrue, so forget OLD in its favour.")
@click.option("--keep-both", is_flag=True, help="Both are true, so do not pair them again.")
@click.option("--undo", is_flag=True, help="Take back the decision on these two.")
@click.option("--take", type=click.IntRange(1), metavar="N", help="With one id: keep only its Nth version.")
@reason_option
@owner_options
def resolve(
    old: str, new: str | None, replace: bool, keep_both: bool, undo: bool, take: int | None, **options: Any
) -> None:
    """Decide whether the memory NEW replaces the memory OLD.

    With one id, list the versions of it that a merge has left, or keep one of them with --take.
    """
    reason, decisions = options.pop("reason"), replace + keep_both + undo
    if new is None and not decisions:
        if take:
            show(
                run(lambda memory: memory.resolve(old, take=take, **options)),
                lambda m: f"Kept {output.memory(m)}",
            )
        else:
            show(run(lambda memory: memory.versions(old, **options)), _versions)
    elif new is None or take or decisions != 1:
        raise click.UsageError(
            "give two ids with either --replace, --keep-both or --undo, or one id with --take"
        )
    elif undo:
        undone = run(lambda memory: memory.unresolve(old, new, **options))
        show(undone, lambda done: f"The decision is taken back.\n{_both(done.old, done.new)}")
    else:
        show(run(lambda memory: memory.resolve(old, new, replace, reason=reason, **options)), _resolution)


@command("mem tidy --llm-model ollama/qwen3", "mem tidy --user an --dry-run")
@scope_options
@_limit_option
@llm_option
@click.option("--dry-run", is_flag=True, help="Show the decisions, and change nothing.")
@click.option("--apply", is_flag=True, help="Carry the decisions out, instead of waiting for `mem approve`.")
def tidy(**options: Any) -> None:
    """Have a language model decide the conflicts, with one request for each."""
    result = run(lambda memory: memory.tidy(**options))
    show(result, _tidied)
    if result.failures:
        raise click.exceptions.Exit(1)


def _conflicts(found: Sequence[Conflict]) -> str:
    if not found:
        return "No undecided conflicts in this scope."
    pairs = (
        f"{output.style(f'Likeness {c.likeness:.2f}', fg='green')}\n{_both(c.old, c.new)}" for c in found
    )
    return "\n\n".join([*pairs, "Decide each with `mem resolve OLD NEW --replace` or `--keep-both`."])


def _decided(found: Sequence[Resolution]) -> str:
    advice = "`mem resolve OLD NEW --undo` takes one back." if found else "No decisions in this scope."
    return "\n\n".join([*map(_resolution, found), advice])


def _versions(found: Sequence[Memory]) -> str:
    lines = [f"{number}. {output.memory(version)}" for number, version in enumerate(found, 1)]
    advice = (
        f"`mem resolve {found[0].id} --take N` keeps one."
        if len(found) > 1
        else "There is nothing to settle."
    )
    return "\n".join([*lines, advice])


def _resolution(done: Resolution) -> str:
    head = "The new memory replaces the old one." if done.replace else "Both memories hold."
    head += f" Proposal {done.proposal}." if done.proposal else ""
    reason = [output.style(one_line(f"  Reason: {done.reason}"), dim=True)] if done.reason else []
    return "\n".join([head, _both(done.old, done.new), *reason])


def _both(old: Memory, new: Memory) -> str:
    def line(found: Memory) -> str:
        text = output.worded(found, " " * 6)
        return f"{output.style(found.id, bold=True)}  {found.date or 'undated'}  {text}"

    return f"  old {line(old)}\n  new {line(new)}"


def _tidied(result: TidyResult) -> str:
    remarks = [count(len(result.resolutions), "decision"), f"{count(result.tokens_used, 'token')} used"]
    if result.dry_run:
        remarks.append("a dry run, so nothing was written")
    elif result.resolutions and not result.applied:
        remarks.append("`mem approve ID` carries out a proposal, and `mem forget ID` rejects it")
    failures = (one_line(f"Not decided: {failure}") for failure in result.failures)
    return "\n\n".join([*map(_resolution, result.resolutions), *failures, f"{'; '.join(remarks)}."])
