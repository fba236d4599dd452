"""Commands that list and decide conflicts between memories."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from memweave.cli import render
from memweave.cli.app import command, llm_option, run, show
from memweave.cli.params import reason_option, scope_options
from memweave.config import DEFAULT_CONFLICTS
from memweave.core.limits import MAX_RESULTS
from memweave.text.display import count, one_line
from memweave.types import Conflict, Memory, Resolution, TidyResult

_limit_option = click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, MAX_RESULTS),
    default=DEFAULT_CONFLICTS,
    metavar="N",
    help=f"How many pairs. Default: {DEFAULT_CONFLICTS}.",
)


@command("mem conflicts", "mem conflicts --user an -n 5 --json", reads=True)
@scope_options
@_limit_option
def conflicts(**options: Any) -> None:
    """List undecided pairs in which the later memory may outdate the earlier, the most alike first."""
    show(run(lambda memory: memory.conflicts(**options)), _conflicts)


@command(
    "mem resolve p7d2m4qe k3v9x2ab --replace",
    "mem resolve p7d2m4qe k3v9x2ab --keep-both",
    "mem resolve k3v9x2ab --take 2",
)
@click.argument("old")
@click.argument("new", required=False)
@click.option("--replace", is_flag=True, help="NEW makes OLD untrue, so forget OLD in its favour.")
@click.option("--keep-both", is_flag=True, help="Both are true, so do not pair them again.")
@click.option("--take", type=click.IntRange(1), metavar="N", help="With one id: keep only its Nth version.")
@reason_option
@scope_options
def resolve(
    old: str, new: str | None, replace: bool, keep_both: bool, take: int | None, **options: Any
) -> None:
    """Decide whether the memory NEW replaces the memory OLD.

    With one id, list the versions of it that a merge has left, or keep one of them with --take.
    """
    if new is None and not (replace or keep_both):
        del options["reason"]
        if take:
            show(
                run(lambda memory: memory.resolve(old, take=take, **options)),
                lambda m: f"Kept {render.memory(m)}",
            )
        else:
            show(run(lambda memory: memory.versions(old, **options)), _versions)
    elif new is None or take or replace == keep_both:
        raise click.UsageError("give two ids with either --replace or --keep-both, or one id with --take")
    else:
        show(run(lambda memory: memory.resolve(old, new, replace, **options)), _resolution)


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
        f"{render.style(f'Likeness {c.likeness:.2f}', fg='green')}\n{_both(c.old, c.new)}" for c in found
    )
    return "\n\n".join([*pairs, "Decide each with `mem resolve OLD NEW --replace` or `--keep-both`."])


def _versions(found: Sequence[Memory]) -> str:
    lines = [f"{number}. {render.memory(version)}" for number, version in enumerate(found, 1)]
    advice = (
        f"`mem resolve {found[0].id} --take N` keeps one."
        if len(found) > 1
        else "There is nothing to settle."
    )
    return "\n".join([*lines, advice])


def _resolution(done: Resolution) -> str:
    head = "The new memory replaces the old one." if done.replace else "Both memories hold."
    head += f" Proposal {done.proposal}." if done.proposal else ""
    reason = [render.style(one_line(f"  Reason: {done.reason}"), dim=True)] if done.reason else []
    return "\n".join([head, _both(done.old, done.new), *reason])


def _both(old: Memory, new: Memory) -> str:
    def line(found: Memory) -> str:
        text = render.worded(found, " " * 6)
        return f"{render.style(found.id, bold=True)}  {found.date or 'undated'}  {text}"

    return f"  old {line(old)}\n  new {line(new)}"


def _tidied(result: TidyResult) -> str:
    remarks = [count(len(result.resolutions), "decision"), f"{count(result.tokens_used, 'token')} used"]
    if result.dry_run:
        remarks.append("a dry run, so nothing was written")
    elif result.resolutions and not result.applied:
        remarks.append("`mem approve ID` carries out a proposal, and `mem forget ID` rejects it")
    failures = (one_line(f"Not decided: {failure}") for failure in result.failures)
    return "\n\n".join([*map(_resolution, result.resolutions), *failures, f"{'; '.join(remarks)}."])
