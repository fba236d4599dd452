"""Commands that set up and look after a workspace and its index."""

from __future__ import annotations

import os
from pathlib import Path

import click

from memweave.api.memweave import MemWeave
from memweave.cli import output
from memweave.cli.app import (
    PATH,
    cli,
    command,
    existing_workspace,
    file_argument,
    invocation,
    model_option,
    quiet_option,
    run,
    run_option,
    show,
)
from memweave.text.display import one_line
from memweave.types import Finding
from memweave.workspace.settings import find_workspace, load_config
from memweave.workspace.trust import Boundary
from memweave.workspace.workspace import Workspace


@command("mem index", "mem index --embedding-model ollama/nomic-embed-text")
@click.option("--force", is_flag=True, help="Read files again even if they have not changed.")
@model_option
@quiet_option
def index(force: bool) -> None:
    """Bring the index up to date. A search does this too."""
    show(run(lambda memory: memory.index(force=force)), output.index_result)


@command("mem rebuild-index", name="rebuild-index")
@click.option("--take-over", is_flag=True, help="On PostgreSQL: replace what another checkout indexed.")
@model_option
@quiet_option
def rebuild_index(take_over: bool) -> None:
    """Build a new index from the Markdown files."""
    show(run(lambda memory: memory.rebuild_index(take_over=take_over)), output.index_result)


@command("mem trust", "mem trust --revoke", locates=False)
@click.option("--revoke", is_flag=True, help="Take back everything that was allowed for this workspace.")
def trust(revoke: bool) -> None:
    """Allow the outside paths that this workspace's links and settings name, and let hooks use it."""
    root = existing_workspace()
    boundary = Boundary(root)
    before = boundary.allowed()
    boundary.trust(None if revoke else before)
    strictly = invocation().settings | {"trust": False, "unattended": True}  # no language model is refused
    # A settings file that is behind a link can be read only after the link is allowed.
    while not revoke and (requests := Workspace(load_config(root, strictly)).requests()):
        boundary.trust([*boundary.allowed(), *requests])
    allowed = boundary.allowed()
    added, revoked = sorted({*allowed} - {*before}), sorted({*before} - {*allowed})
    show({"workspace": str(root), "trusted": allowed, "added": added, "revoked": revoked}, output.trust)


@command("mem stats --json", reads=True)
def stats() -> None:
    """Show what the index holds."""
    show(run(MemWeave.status), output.status)


@command("mem doctor", 'mem doctor "Clients/Acme/Dana Reyes.md"', reads=True)
@click.argument("file", type=PATH, required=False)
def doctor(file: str | None) -> None:
    """Check the index, the files, the model, git and the agents, or say whether and how FILE is indexed."""
    from memweave.agents.doctor import check_agents

    async def work(memory: MemWeave) -> list[Finding]:
        if file is not None:
            return await memory.doctor(file_argument(file, memory.config.workspace_dir))
        return [*await memory.doctor(), *await check_agents(Path(memory.config.workspace_dir))]

    findings = run(work)
    show(findings, output.findings)
    if any(finding.status == "error" for finding in findings):
        raise click.exceptions.Exit(1)


@command("mem init", "mem init -w ~/notes", locates=False)
@click.option(
    "--union-merge/--no-union-merge",
    default=True,
    help="Have git keep both sides when branches add memories. Default: yes.",
)
@run_option(
    "--layout",
    setting="layout",
    type=click.Choice(["memory", "tree"]),
    help="Only memory/ and MEMORY.md, or all Markdown. Default: the first in a code repository.",
)
def init(union_merge: bool) -> None:
    """Make this folder a workspace. No note or setting is overwritten."""
    root = find_workspace(invocation().workspace, upward=False)
    invocation().workspace = os.fspath(root)
    created = run(lambda memory: memory.init(union_merge=union_merge), create=True)
    done = f"Created {', '.join(created)} in" if created else "Already a workspace:"
    show({"workspace": str(root), "created": created}, lambda _: one_line(f"{done} {root}"))


@command(
    'eval "$(mem completion bash)"',
    "mem completion fish > ~/.config/fish/completions/mem.fish",
    as_json=False,
    locates=False,
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell script that completes commands, options and paths."""
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    for program in ("mem", "memweave"):
        click.echo(script(cli, {}, program, f"_{program.upper()}_COMPLETE").source())
