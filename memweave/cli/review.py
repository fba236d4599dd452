"""Commands that review the memory with git."""

from __future__ import annotations

from typing import Any

import click

from memweave.cli import render
from memweave.cli.app import (
    command,
    run,
    show,
)
from memweave.cli.params import scope_options


@command("mem diff", "mem diff HEAD~3 --json")
@click.argument("rev", required=False)
def diff(rev: str | None) -> None:
    """List the memories added, changed and forgotten since REV, or since the last commit."""
    found = run(lambda memory: memory.diff(rev))
    show(found, lambda found: render.changes(found) or "No memory has changed.")


@command("mem commit", 'mem commit -m "Notes from the planning call"')
@click.option("-m", "--message", metavar="TEXT", help="Default: a summary of the changes.")
def commit(message: str | None) -> None:
    """Commit the memory files, and leave all other work as it is."""
    done = run(lambda memory: memory.commit(message))
    show(done, lambda made: render.commits([made]) if made else "Nothing to commit.")


@command("mem log", "mem log -n 5 --json")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, metavar="N", help="Default: 20.")
def log(limit: int) -> None:
    """List the commits that changed the memory, the newest first."""
    found = run(lambda memory: memory.log(limit))
    show(found, lambda found: render.commits(found) or "No commits yet.")


@command("mem history k3v9x2ab", "mem history k3v9x2ab --user an")
@click.argument("id")
@scope_options
def history(id: str, **scope: Any) -> None:
    """Show each change of one memory, the newest first."""
    found = run(lambda memory: memory.history(id, **scope))
    show(found, lambda found: render.commits(found) or "git has no record of it.")


@command("mem restore k3v9x2ab")
@click.argument("id")
def restore(id: str) -> None:
    """Bring a changed or forgotten memory back to how it was last committed."""
    show(run(lambda memory: memory.restore(id)), lambda m: f"Restored {render.memory(m)}")


@command("mem revert HEAD", "mem revert 3f2a9c1b")
@click.argument("rev")
def revert(rev: str) -> None:
    """Undo what the commit REV did to the memory, and keep what came after it."""
    done = run(lambda memory: memory.revert(rev))
    show(done, lambda made: render.commits([made]))
    if done.rev is None:
        click.echo("Not committed, since these files have other changes too. Run `mem commit`.", err=True)
