"""Commands that set up and look after a workspace and its index."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable

import click

from memweave.api.store import MemWeave
from memweave.cli import render
from memweave.cli.app import (
    cli,
    command,
    invocation,
    json_option,
    model_option,
    print_json,
    quiet_option,
    run,
    show,
)
from memweave.cli.params import PATH, file_argument
from memweave.text.display import one_line
from memweave.types import IndexResult
from memweave.workspace.settings import find_workspace

_force_option = click.option("--force", is_flag=True, help="Read files again even if they have not changed.")


def _index(
    work: Callable[[MemWeave], Awaitable[IndexResult]],
    embedding_model: str | None,
    quiet: bool,
    as_json: bool,
) -> IndexResult:
    result = run(work, {"embedding.model": embedding_model, "progress": False if quiet else None})
    show(result, as_json, render.index_result)
    return result


@command("mem index", "mem index --embedding-model ollama/nomic-embed-text")
@_force_option
@model_option
@quiet_option
@json_option
def index(force: bool, embedding_model: str | None, quiet: bool, as_json: bool) -> None:
    """Bring the index up to date. A search does this too."""
    _index(lambda memory: memory.index(force=force), embedding_model, quiet, as_json)


@command("mem add memory/team.md", "mem add ~/notes/reading.md")
@click.argument("file", type=PATH)
@_force_option
@model_option
@quiet_option
@json_option
def add(file: str, force: bool, embedding_model: str | None, quiet: bool, as_json: bool) -> None:
    """Index FILE, which may lie outside the workspace."""

    def work(memory: MemWeave) -> Awaitable[IndexResult]:
        return memory.add(file_argument(file, memory.config.workspace_dir), force=force)

    if _index(work, embedding_model, quiet, as_json).files_failed:
        raise click.exceptions.Exit(1)


@command("mem rebuild-index", name="rebuild-index")
@click.option("--take-over", is_flag=True, help="On PostgreSQL: replace what another checkout indexed.")
@model_option
@quiet_option
@json_option
def rebuild_index(take_over: bool, embedding_model: str | None, quiet: bool, as_json: bool) -> None:
    """Build the index anew from the files alone."""
    _index(lambda memory: memory.rebuild_index(take_over=take_over), embedding_model, quiet, as_json)


@command("mem watch")
@model_option
def watch(embedding_model: str | None) -> None:
    """Index edits as they happen, until Ctrl-C."""

    async def work(memory: MemWeave) -> None:
        await memory.start_watching(
            lambda done: click.echo(f"{time.strftime('%X')} {render.index_result(done)}")
        )
        click.echo(one_line(f"Watching {memory.config.workspace_dir}. Ctrl-C stops it."))
        await asyncio.Event().wait()

    with contextlib.suppress(KeyboardInterrupt):
        run(work, {"embedding.model": embedding_model})


@command("mem stats --json")
@json_option
def stats(as_json: bool) -> None:
    """Show what the index holds."""
    show(run(MemWeave.status), as_json, render.status)


@command("mem doctor")
@json_option
def doctor(as_json: bool) -> None:
    """Check the index, the files, the model and git."""
    findings = run(MemWeave.doctor)
    show(findings, as_json, render.findings)
    if any(finding.status == "error" for finding in findings):
        raise click.exceptions.Exit(1)


@command("mem init", "mem init -w ~/notes")
@click.option(
    "--union-merge/--no-union-merge",
    default=True,
    help="Have git keep both sides when branches add memories. Default: yes.",
)
@json_option
def init(union_merge: bool, as_json: bool) -> None:
    """Make this folder a workspace. No file is overwritten."""
    root = find_workspace(invocation().workspace, upward=False)
    invocation().workspace = os.fspath(root)
    created = run(lambda memory: memory.init(union_merge=union_merge), create=True)
    if as_json:
        print_json({"workspace": str(root), "created": created})
    else:
        done = f"Created {', '.join(created)} in" if created else "Already a workspace:"
        click.echo(one_line(f"{done} {root}"))


@command('eval "$(mem completion bash)"', "mem completion fish > ~/.config/fish/completions/mem.fish")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script with which a shell completes commands, options and paths."""
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    for program in ("mem", "memweave"):
        click.echo(script(cli, {}, program, f"_{program.upper()}_COMPLETE").source())
