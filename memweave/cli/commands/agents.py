"""Commands that connect coding agents, and read in what they and other tools have recorded."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memweave.api.memweave import MemWeave
from memweave.cli import output
from memweave.cli.app import (
    PATH,
    check_flags,
    command,
    echo,
    enter_project,
    invocation,
    llm_option,
    owner_options,
    quiet_option,
    run,
    run_alone,
    scope_options,
    show,
)
from memweave.config import DEFAULT_DISTILLED
from memweave.core.names import AGENTS, IMPORT_FORMATS
from memweave.core.request_context import remote
from memweave.text.display import count, one_line
from memweave.types import DistillResult, ImportResult
from memweave.workspace.settings import named_workspace

if TYPE_CHECKING:
    from memweave.agents.setup import Report

project_option = click.option(
    "--project", type=PATH, metavar="DIR", help="The project's folder. Default: this one."
)
if_set_up_option = click.option(
    "--if-set-up", is_flag=True, help="Do nothing unless `mem setup` was run for this agent and project."
)
global_option = click.option(
    "--global",
    "is_global",
    is_flag=True,
    help="Use the workspace that a global hook would use in the project.",
)


@command(
    "mem setup claude",
    "mem setup codex --global",
    "mem setup gemini --no-capture",
    "mem setup cursor --remove",
    locates=False,
)
@click.argument("agent", type=click.Choice(AGENTS))
@click.option(
    "--global", "is_global", is_flag=True, help="For all your projects, in a workspace of your own."
)
@click.option("--capture/--no-capture", default=None, help="Record prompts and answers. Default: yes.")
@click.option(
    "--distill",
    type=click.Choice(["agent", "model", "off"]),
    help="Have the agent itself, or llm.model, turn finished conversations into pending facts. Default: off.",
)
@click.option("--remove", is_flag=True, help="Take the hooks and the MCP server out again. The memory stays.")
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
def setup(agent: str, **options: Any) -> None:
    """Make a coding agent remember and recall by itself in this project."""
    from memweave.agents.adapters import ADAPTERS
    from memweave.agents.setup import SetupOptions, set_up

    if options["remove"] and (options["capture"] is not None or options["distill"]):
        raise click.UsageError("--remove goes with neither --no-capture nor --distill")
    wishes = SetupOptions(named_workspace(invocation().workspace), settings=invocation().settings, **options)
    report = run_alone(set_up(ADAPTERS[agent], Path.cwd(), wishes))
    show(report, lambda done: "\n".join(map(one_line, _set_up(done, ADAPTERS[agent].title))))


class _NeverFailing(click.Command):
    """Agents take the status of a usage error for an order to block the user's prompt."""

    def make_context(self, info_name: str | None, args: list[str], *more: Any, **named: Any) -> click.Context:
        try:
            return super().make_context(info_name, args, *more, **named)
        except click.UsageError as error:
            from memweave.agents.hook import note_fault

            note_fault("", None, f"mem hook was called wrongly: {error.format_message()}")
            raise click.exceptions.Exit(0) from None


@command(
    "mem hook claude < event.json",
    as_json=False,
    locates=False,
    cls=_NeverFailing,
    context_settings={"allow_extra_args": True},
)
@click.argument("agent", type=click.Choice(AGENTS))
@click.option("--global", "is_global", is_flag=True, help="The hook is registered for all projects.")
@click.option("--plugin", is_flag=True, help="As --global, but leave the work to hooks from `mem setup`.")
@if_set_up_option
def hook(agent: str, is_global: bool, plugin: bool, if_set_up: bool) -> None:
    """Answer the agent's event on standard input. `mem setup` registers this, and it always exits 0."""
    from memweave.agents.hook import Hook

    named = named_workspace(invocation().workspace)
    running = Hook(
        agent,
        "if set up" if if_set_up else "plugin" if plugin else "global" if is_global else "project",
        named,
    )
    check_flags()
    caller = remote.get()
    try:
        if reply := running.answer(io.BytesIO(caller.input) if caller else sys.stdin.buffer):
            echo(reply)
    except OSError:  # the agent has stopped listening
        running.gave_up = True
    if running.gave_up and not caller:
        os._exit(0)  # an ordinary exit would wait for the threads; every write survives being killed


@command(
    "mem import",
    "mem import chatgpt-export.zip --user an",
    "mem import mem0.json --dry-run",
    name="import",
    locates=False,
)
@click.argument("paths", nargs=-1, type=PATH, metavar="[PATH]...")
@click.option("--from", "format", type=click.Choice(IMPORT_FORMATS), help="The format. Default: detect it.")
@scope_options
@project_option
@global_option
@click.option("--dry-run", is_flag=True, help="Only count what would be stored.")
@quiet_option
def import_history(paths: tuple[str, ...], project: str | None, is_global: bool, **options: Any) -> None:
    """Store what was said in agents' logs, or in exports of ChatGPT, Claude.ai and Mem0.

    PATH is a file, a folder or a zip archive. With none, it reads the coding agents' logs of this project.
    Nothing is stored twice, so the same command resumes an import that was interrupted.
    """
    from memweave.agents.installs import project_of

    if is_global or not named_workspace(invocation().workspace):
        namespace = enter_project(project, is_global=is_global)
        options["namespace"] = options["namespace"] or (None if paths and is_global else namespace)
        project = project or str(project_of(Path.cwd()))
    result = run(lambda memory: memory.import_history(paths, project=project, **options))
    show(result, _imported)
    _fail_on(result.failures, "not read to its end")


@command("mem distill --with claude", "mem distill --llm-model ollama/qwen3 -n 3")
@click.option(
    "--with", "helper", type=click.Choice(AGENTS), help="Ask this agent. Default: the model in llm.model."
)
@llm_option
@owner_options
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1),
    default=DEFAULT_DISTILLED,
    metavar="N",
    help=f"How many conversations, the newest first. Default: {DEFAULT_DISTILLED}.",
)
def distill(helper: str | None, **options: Any) -> None:
    """Have a model turn captured conversations into facts, which wait for `mem approve`."""
    from memweave.agents.adapters import ADAPTERS
    from memweave.agents.background_distill import AgentModel

    async def work(memory: MemWeave) -> DistillResult:
        model = AgentModel(ADAPTERS[helper], memory.config.llm.timeout) if helper else None
        return await memory.distill(language_model=model, **options)

    show(result := run(work), _distilled)
    _fail_on(result.failures, "not distilled")


def _fail_on(failures: Sequence[str], outcome: str) -> None:
    if failures:
        raise click.ClickException("\n".join(one_line(f"{outcome}: {failure}") for failure in failures))


def _set_up(done: Report, title: str) -> list[str]:
    scope = f"in {done.project}" if done.project else "for all projects"
    lines = [f"  {path}: {change}" for path, change in done.changed.items()]
    lines = [
        ("Would change:" if done.dry_run else "Changed:") if lines else "Nothing had to change.",
        *lines,
        "",
    ]
    if done.removed:
        state = "would no longer be" if done.dry_run else "is not"
        return [*lines, f"{title} {state} set up {scope}. The memory in {done.workspace} stays."]
    lines.append(
        f"{title} {'would be' if done.dry_run else 'is'} set up {scope}, with its memory in {done.workspace}."
    )
    lines.append(
        "It gets a briefing when it starts, and the memories that bear on a prompt, a file or an error."
    )
    if done.capture:
        lines.append(f"Your prompts and its final answers are recorded in {done.chats}, and never committed.")
        lines.append("Of tool calls, only changed files and failed commands are kept.")
        lines.append("What you put between <private> and </private> is left out.")
        lines.append("What looks like a key, a password or a card number is redacted, which can miss some.")
    else:
        lines.append("Capture is off, so nothing that is said is recorded. --capture turns it on.")
    if done.distill != "off":
        helper = title if done.distill == "agent" else "the model in llm.model"
        lines.append(
            f"Finished conversations go to {helper}, whose facts wait for `mem approve`. This uses tokens."
        )
    lines += [
        "",
        f"Still to do: {done.approval}",
        "`mem doctor` tries the whole chain, and `mem import` reads in earlier conversations.",
    ]
    return [*lines, *(f"warning: {warning}" for warning in done.warnings)]


def _imported(done: ImportResult) -> str:
    files = ", ".join(count(number, f"{name} file") for name, number in done.files.items())
    held = f" with {count(done.conversations, 'conversation')}" if done.conversations else ""
    verb = "Would import" if done.dry_run else "Imported"
    lines = [f"{verb} {count(done.imported, 'line')} from {files}{held}; {done.known:,} already known."]
    lines += [f"Skipped {reason}: {number:,}" for reason, number in done.skipped.items()]
    if done.imported and not done.dry_run:
        lines.append(
            "They are found by keyword now, and by meaning after `mem index` or an agent's next start."
        )
    return "\n".join(map(one_line, lines))


def _distilled(done: DistillResult) -> str:
    total = f"{count(len(done.memories), 'pending fact')} from {count(done.conversations, 'conversation')}."
    advice = " `mem approve ID` keeps one, and `mem forget ID` rejects it." * bool(done.memories)
    return "\n".join([*map(output.memory, done.memories), total + advice])
