"""Commands that review the memory with git."""

from __future__ import annotations

from typing import Any

import click

from memweave.cli import output
from memweave.cli.app import command, enter_own_checkout, enter_project, invocation, owner_options, run, show
from memweave.cli.output import as_markdown
from memweave.text.display import one_line


@command(
    "mem diff",
    "mem diff HEAD~3 --json",
    "mem diff origin/main...HEAD --format markdown",
    reads=True,
    locates=False,
)
@click.argument("rev", required=False)
@click.option(
    "--format", type=click.Choice(["text", "markdown"]), help="Markdown suits a pull request's comment."
)
def diff(rev: str | None, format: str | None) -> None:
    """List the memories added, changed and forgotten since REV, or since the last commit.

    REV may also be A..B, to compare two commits, or A...B, for what B has changed since it parted from A.
    """
    if format == "markdown" and invocation().as_json:
        raise click.UsageError("--format markdown and --json exclude each other")
    if rev and ".." in rev:
        enter_own_checkout()
    else:
        enter_project()
    found = run(lambda memory: memory.diff(rev))
    show(
        found,
        lambda found: (
            (as_markdown if format == "markdown" else output.changes)(found) or "No memory has changed."
        ),
    )


@command("mem commit", 'mem commit -m "Notes from the planning call"', "mem commit k3v9x2ab p7d2m4qe")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("-m", "--message", metavar="TEXT", help="Default: a summary of the changes.")
def commit(ids: tuple[str, ...], message: str | None) -> None:
    """Commit the memory files, or only the changes with these IDs. All other work stays as it is."""
    done = run(lambda memory: memory.commit(message, ids=ids or None))
    show(done, lambda made: output.commits([made]) if made else "Nothing to commit.")


@command("mem check", "mem check --staged", reads=True, locates=False)
@click.option("--staged", is_flag=True, help="Check the files as the next commit would have them.")
def check(staged: bool) -> None:
    """Exit 1 if the memory has a fault that should stop a merge. It needs no model."""
    enter_own_checkout()
    invocation().settings |= {"embedding.model": "none", "backend": "sqlite"}  # CI may reach neither
    faults = run(lambda memory: memory.check(staged=staged))
    show(
        faults,
        lambda found: "\n".join(one_line(f"{f.path}:{f.line}: {f.message}") for f in found) or "No faults.",
    )
    if faults:
        raise click.exceptions.Exit(1)


@command("mem log", "mem log -n 5 --json", reads=True)
@click.option("-n", "--limit", type=click.IntRange(1), default=20, metavar="N", help="Default: 20.")
def log(limit: int) -> None:
    """List the commits that changed the memory, the newest first."""
    found = run(lambda memory: memory.log(limit))
    show(found, lambda found: output.commits(found) or "No commits yet.")


@command("mem history k3v9x2ab", "mem history k3v9x2ab --user an", reads=True)
@click.argument("id")
@owner_options
def history(id: str, **scope: Any) -> None:
    """Show each change of one memory, the newest first."""
    found = run(lambda memory: memory.history(id, **scope))
    show(found, lambda found: output.commits(found) or "git has no record of it.")


@command("mem restore k3v9x2ab", "mem restore k3v9x2ab --rev 3f2a9c1b")
@click.argument("id")
@click.option("--rev", metavar="REV", help="The commit whose version to take. Default: the last one.")
def restore(id: str, rev: str | None) -> None:
    """Bring a memory back to how it was committed, or unstrike a forgotten or replaced one.

    It touches no other memory.
    """
    show(run(lambda memory: memory.restore(id, rev=rev)), lambda m: f"Restored {output.memory(m)}")


@command("mem revert HEAD", "mem revert 3f2a9c1b")
@click.argument("rev")
def revert(rev: str) -> None:
    """Undo what the commit REV did to the memory, and keep what came after it."""
    done = run(lambda memory: memory.revert(rev))
    show(done, lambda made: output.commits([made]))
    if done.rev is None:
        click.echo("Not committed, since these files have other changes too. Run `mem commit`.", err=True)
