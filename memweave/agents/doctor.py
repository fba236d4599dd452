"""`doctor`'s checks of the agents: their settings, a run of each hook and server, and the log of faults."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from memweave.agents.adapters import ADAPTERS
from memweave.agents.adapters.base import LIMITS, NO_HOOKS, Adapter
from memweave.agents.handlers import hook_config
from memweave.agents.hook import has_project_hooks, log_file, read_faults
from memweave.agents.installs import HostRecord, InstallRecord, MemoryLocation, locate, project_of
from memweave.agents.own_files import provider_saves
from memweave.agents.settings_files import Registration
from memweave.core import paths
from memweave.exceptions import MemWeaveError
from memweave.types import Finding
from memweave.workspace.discovery import IGNORE_FILE, membership
from memweave.workspace.git import in_main_worktree
from memweave.workspace.session_state import SessionState, file_of, sessions_folder, sessions_of
from memweave.workspace.settings import home_folder
from memweave.workspace.workspace import Workspace

_TRIAL = "mem doctor"
_SERVER_SECONDS = 30
_FAULT_SECONDS = 7 * 86_400
_FAULTS_SHOWN = 10


async def check_agents(workspace: Path) -> list[Finding]:
    root = await asyncio.to_thread(workspace.resolve)
    records = await asyncio.to_thread(_concerning, root)
    findings = [
        finding
        for enrolled in records
        for name in sorted(enrolled.agents.keys() & ADAPTERS.keys())
        async for finding in _chain(ADAPTERS[name], enrolled)
    ]
    used = {"", str(workspace), str(root), *(str(enrolled.workspace) for enrolled in records)}
    return [*findings, *await asyncio.to_thread(lambda: [*_unrecorded(root), *_faults(used)])]


def _concerning(root: Path) -> list[InstallRecord]:
    own = list(filter(None, map(InstallRecord.of, (None, project := project_of(root)))))
    others = (
        e for e in InstallRecord.every() if e.project and e.project.is_dir() and e.workspace.resolve() == root
    )
    return [
        *own,
        *(e for e in others if e.project and in_main_worktree(e.project) != in_main_worktree(project)),
    ]


async def _chain(adapter: Adapter, enrolled: InstallRecord) -> AsyncIterator[Finding]:
    again = f"run `mem setup {adapter.name}{'' if enrolled.project else ' --global'}` again"
    record, folder = HostRecord.of(adapter.name), enrolled.project or enrolled.workspace
    try:
        if record is None:
            yield Finding(adapter.name, "warning", f"an earlier version set it up, without lessons; {again}")
            return
        if changed := await asyncio.to_thread(_changed, adapter, record):
            yield Finding(
                adapter.name, "error", f"what setup wrote in {changed} has changed or gone; {again}"
            )
            return
        for finding in await asyncio.to_thread(lambda: list(_hooks(adapter, record, enrolled, again))):
            yield finding
        if record.server:
            yield await _server(adapter, record.server, folder)
    except (MemWeaveError, OSError) as error:
        yield Finding(adapter.name, "error", f"{error}; {again}")


def _changed(adapter: Adapter, record: HostRecord) -> str:
    """The files that no longer hold what setup wrote."""
    if plugin := adapter.plugin_file():
        provider = adapter.provider_file()
        return str(
            plugin
            if not plugin.is_file()
            else provider
            if provider and provider_saves(provider, remove=False)
            else ""
        )
    files = Registration(adapter, None, None)
    is_whole = (files.hook_commands(), files.server_command()) == (record.hooks, record.server)
    return "" if is_whole else " or ".join(dict.fromkeys(map(str, adapter.files(None))))


def _hooks(adapter: Adapter, record: HostRecord, enrolled: InstallRecord, again: str) -> Iterator[Finding]:
    folder = enrolled.project or enrolled.workspace
    place = locate(folder, None, is_global=enrolled.project is None) or MemoryLocation(enrolled.workspace)
    if has_project_hooks(adapter, folder):
        yield Finding(adapter.name, "warning", f"{adapter.files(folder)[0]} has hooks of its own; {again}")
        return
    config = hook_config(place)
    workspace = Workspace(config)
    trial = file_of(sessions_folder(workspace), adapter.name, _TRIAL, place.namespace)
    started = time.monotonic()
    try:
        # A trial with an empty prompt leaves nothing to be captured.
        for name, kind in adapter.events.items():
            if kind in ("start", "prompt"):
                event = {"hook_event_name": name, "session_id": _TRIAL, "cwd": str(folder)}
                command = record.hooks.get(name, "")
                done = subprocess.run(
                    adapter.in_shell(command),
                    cwd=folder,
                    input=json.dumps(event).encode(),
                    capture_output=True,
                    timeout=LIMITS[kind][0],
                )
                if not trial.exists():
                    said = done.stderr.decode(errors="replace").strip()[-300:] or "see the faults below"
                    yield Finding(
                        adapter.name, "error", f"the hook `{command}` does not work ({said}); {again}"
                    )
                    return
    except subprocess.TimeoutExpired as error:
        yield Finding(adapter.name, "error", f"the hook `{error.cmd}` did not end in {error.timeout:g} s")
        return
    finally:
        SessionState(trial).delete()
    seconds, capture = time.monotonic() - started, "on" if config.capture.enabled else "off"
    yield Finding(
        adapter.name, "ok", f"the hooks reach {place.workspace} in {seconds / 2:.1f} s; capture is {capture}"
    )
    if config.capture.enabled and not membership(config)(f"{paths.CHATS}/any{paths.CHAT_SUFFIX}"):
        yield Finding(
            adapter.name, "error", f"{IGNORE_FILE} excludes {paths.CHATS}, so nothing can be captured"
        )
    if last := max((talk.saved for talk in sessions_of(workspace) if talk.agent == adapter.name), default=0):
        yield Finding(adapter.name, "ok", f"{adapter.title} last ran a hook on {_moment(last)}")
    else:
        yield Finding(
            adapter.name, "warning", f"{adapter.title} has not run a hook here yet. {adapter.approval}"
        )


async def _server(adapter: Adapter, command: list[str], folder: Path) -> Finding:
    from mcp import ClientSession, StdioServerParameters, stdio_client

    variables = os.environ | {NO_HOOKS: "1"}  # a trial must not distil
    server = StdioServerParameters(command=command[0], args=command[1:], cwd=folder, env=variables)
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        try:
            async with (
                asyncio.timeout(_SERVER_SECONDS),
                stdio_client(server, errors) as streams,
                ClientSession(*streams) as session,
            ):
                await session.initialize()
                tools = (await session.list_tools()).tools
        except Exception as error:  # the SDK wraps whatever went wrong in groups
            errors.seek(0)
            cause = errors.read().strip()[-300:] or repr(error)
            return Finding(
                adapter.name, "error", f"the MCP server `{shlex.join(command)}` does not start ({cause})"
            )
    return Finding(adapter.name, "ok", f"the MCP server offers {len(tools)} tools")


def _unrecorded(root: Path) -> Iterator[Finding]:
    """Hooks that came with a clone, or with a folder that has moved."""
    project = project_of(root)
    enrolled = InstallRecord.of(project)
    for name, adapter in ADAPTERS.items():
        with contextlib.suppress(MemWeaveError):
            is_file = any(file.is_file() for file in adapter.files(project)[:1]) and project != home_folder()
            if (
                is_file
                and not (enrolled and name in enrolled.agents)
                and Registration(adapter, project, None).hook_commands()
            ):
                yield Finding(
                    name,
                    "warning",
                    f"this project has hooks that were not set up here; run `mem setup {name}`",
                )


def _faults(workspaces: set[str]) -> Iterator[Finding]:
    recent = [f for f in read_faults() if f.workspace in workspaces and time.time() - f.at < _FAULT_SECONDS]
    for fault in recent[-_FAULTS_SHOWN:]:
        yield Finding("hooks", "warning", f"{_moment(fault.at)}, {fault.agent}: {fault.message}")
    if recent:
        yield Finding(
            "hooks", "warning", f"these faults are from {log_file()}; delete it once they are mended"
        )


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d at %H:%M", time.localtime(seconds))
