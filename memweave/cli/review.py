"""Commands that review the memory with git."""

from __future__ import annotations

from typing import Any

import click

from memweave.cli import render
from memweave.cli.app import command, json_option, run, show
from memweave.cli.params import scope_options


@command("mem diff", "mem diff HEAD~3 --json")
@click.argument("rev", required=False)
@json_option
def diff(rev: str | None, as_json: bool) -> None:
    """List the memories added, changed and forgotten since REV, or since the last commit."""
    show(
        run(lambda memory: memory.diff(rev)),
        as_json,
        lambda found: render.changes(found) or "No memory has changed.",
    )


@command("mem commit", 'mem commit -m "Notes from the planning call"')
@click.option("-m", "--message", metavar="TEXT", help="Default: a summary of the changes.")
@json_option
def commit(message: str | None, as_json: bool) -> None:
    """Commit the memory files, and leave all other work as it is."""
    done = run(lambda memory: memory.commit(message))
    show(done, as_json, lambda made: render.commits([made]) if made else "Nothing to commit.")


@command("mem log", "mem log -n 5 --json")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, metavar="N", help="Default: 20.")
@json_option
def log(limit: int, as_json: bool) -> None:
    """List the commits that changed the memory, the newest first."""
    show(
        run(lambda memory: memory.log(limit)),
        as_json,
        lambda found: render.commits(found) or "No commits yet.",
    )


@command("mem history k3v9x2ab", "mem history k3v9x2ab --user an")
@click.argument("id")
@scope_options
@json_option
def history(id: str, as_json: bool, **scope: Any) -> None:
    """Show each change of one memory, the newest first."""
    found = run(lambda memory: memory.history(id, **scope))
    show(found, as_json, lambda found: render.commits(found) or "git has no record of it.")


@command("mem restore k3v9x2ab")
@click.argument("id")
@json_option
def restore(id: str, as_json: bool) -> None:
    """Bring a changed or forgotten memory back to how it was last committed."""
    show(run(lambda memory: memory.restore(id)), as_json, lambda m: f"Restored {render.memory(m)}")


@command("mem revert HEAD", "mem revert 3f2a9c1b")
@click.argument("rev")
@json_option
def revert(rev: str, as_json: bool) -> None:
    """Undo what the commit REV did to the memory, and keep what came after it."""
    done = run(lambda memory: memory.revert(rev))
    show(done, as_json, lambda made: render.commits([made]))
    if done.rev is None:
        click.echo("Not committed, since these files hold other changes too; `mem commit` does it.", err=True)
