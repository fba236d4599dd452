"""`mem setup`: connect a coding agent to a workspace, or disconnect it."""

from __future__ import annotations

import asyncio
import os
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from memweave.agents.adapters import ADAPTERS
from memweave.agents.adapters.base import LIMITS, Adapter
from memweave.agents.installs import InstallRecord, own_workspace, project_of
from memweave.agents.settings_files import SERVER, Registration
from memweave.api.lifecycle import with_store
from memweave.api.memweave import MemWeave
from memweave.config import SETTINGS_FILE, MemoryConfig
from memweave.exceptions import ConfigError
from memweave.integrations.guidance import SKILL
from memweave.memories.store import Store
from memweave.workspace.atomic import Save, contents, save
from memweave.workspace.git import in_main_worktree
from memweave.workspace.session_state import locked, sessions_of
from memweave.workspace.settings import home_folder, is_workspace, load_config, nearest_workspace
from memweave.workspace.trust import Boundary
from memweave.workspace.workspace import Workspace, read_text


class SetupOptions(NamedTuple):
    """None leaves a choice as an earlier run made it."""

    workspace: Path | None = None
    is_global: bool = False
    capture: bool | None = None
    distill: str | None = None  # "agent", "model" or "off"
    remove: bool = False
    dry_run: bool = False
    settings: Mapping[str, Any] = {}


@dataclass(slots=True)
class Report:
    agent: str
    project: str | None  # None for all projects
    workspace: str
    removed: bool
    dry_run: bool
    changed: dict[str, str] = field(default_factory=dict)  # what happened to each file
    capture: bool = False
    chats: str = ""  # the folder that they are recorded in
    distill: str = "off"
    approval: str = ""
    warnings: list[str] = field(default_factory=list)


def program() -> list[str]:
    """This installation's `mem`, by its full path, since an agent may lack the shell's PATH."""
    name = "mem.exe" if sys.platform == "win32" else "mem"
    scripts = (Path(sysconfig.get_path("scripts"), name), Path(sys.argv[0]).absolute().with_name(name))
    found = next((script for script in scripts if script.is_file() and sys.argv[0]), None)
    return [str(found)] if found else [sys.executable, "-P", "-m", "memweave"]  # -P: not a clone's module


def hook_entries(adapter: Adapter, words: list[str]) -> dict[str, dict[str, Any]]:
    # A teammate's machine may lack the program, and Gemini would then block every prompt.
    command = subprocess.list2cmdline(words) if sys.platform == "win32" else f"{shlex.join(words)} || true"
    wanted = {name: kind for name, kind in adapter.events.items() if name not in adapter.unregistered}
    return {
        name: ({"matcher": adapter.tools} if kind == "tool" else {})
        | adapter.hook_entry(command, LIMITS[kind][0])
        for name, kind in wanted.items()
    }


async def set_up(adapter: Adapter, folder: Path, wishes: SetupOptions) -> Report:
    enrolled, files = await asyncio.to_thread(_begin, adapter, folder, wishes)
    record = enrolled.agents.get(adapter.name, {})
    report = Report(
        adapter.name,
        str(enrolled.project) if enrolled.project else None,
        str(enrolled.workspace),
        wishes.remove,
        wishes.dry_run,
    )
    if wishes.remove:
        files.set_hooks({})
        files.set_server(None)
    else:
        report.distill, report.approval = wishes.distill or record.get("distill", "off"), adapter.approval
        _register(adapter, enrolled, files, report)
    # Several agents read one skill.
    sharers = (ADAPTERS[name] for name in enrolled.agents if name != adapter.name and name in ADAPTERS)
    is_shared = any(other.skill_file(enrolled.project) == files.skill_file for other in sharers)
    files.set_skill("" if wishes.remove and not is_shared else SKILL)
    saves = files.saves()
    for item in saves:
        parts = [
            name
            for name, file in (
                ("hooks", files.hooks_file),
                ("MCP server", files.server_file),
                ("skill", files.skill_file),
            )
            if file == item.location
        ]
        report.changed[str(item.location)] = (
            f"{'removed' if wishes.remove else 'registered'} the {' and the '.join(parts)}"
        )
    if not wishes.remove:
        await _prepare_workspace(enrolled.workspace, wishes, report)
    if not wishes.dry_run:
        await asyncio.to_thread(_finish, adapter, enrolled, files, saves, report)
    return report


def _begin(adapter: Adapter, folder: Path, wishes: SetupOptions) -> tuple[InstallRecord, Registration]:
    project = None if wishes.is_global else project_of(Path(os.path.realpath(folder)))
    if project == home_folder():
        raise ConfigError("the home folder is no project; run this in one, or add --global for all projects")
    for file in (*adapter.files(project), adapter.skill_file(project)) if project else ():
        Boundary(project or "").checked(file)
    enrolled = InstallRecord.of(project) or InstallRecord(
        project, _workspace_of(project) if project else own_workspace()
    )
    if wishes.workspace and not wishes.remove:
        enrolled.workspace = wishes.workspace
    # Without a record, as in a folder that has moved, nothing says which empty keys were there before.
    record = enrolled.agents.get(adapter.name)
    made = set(record.get("made", ())) if record else None if wishes.remove else set()
    return enrolled, Registration(adapter, project, made)


def _workspace_of(project: Path) -> Path:
    """A new one goes in the main worktree, so that it outlives the others."""
    return nearest_workspace(project) or in_main_worktree(project)


def _register(adapter: Adapter, enrolled: InstallRecord, files: Registration, report: Report) -> None:
    if enrolled.project is None:
        where = ["--global"]
    else:
        is_found = enrolled.workspace in (enrolled.project, _workspace_of(enrolled.project))
        where = [] if is_found else ["-w", str(enrolled.workspace)]
    files.set_hooks(hook_entries(adapter, [*program(), "hook", adapter.name, *where]))
    distill = [] if report.distill == "off" else ["--distill", report.distill]
    files.set_server(
        adapter.server_entry(
            [*program(), "mcp", "--author", adapter.name, *where, *distill], enrolled.project
        )
    )
    if not files.server_command():
        report.warnings.append(
            f"{files.server_file} has a server named {SERVER} that setup did not write, which was kept; "
            "delete it and run this again, so that the agent's tools use the same memory as its hooks"
        )


async def _prepare_workspace(root: Path, wishes: SetupOptions, report: Report) -> None:
    # A project's other Markdown is its documentation, so a new workspace keeps to memory/.
    is_new, exists = await asyncio.to_thread(lambda: (not is_workspace(root), root.is_dir()))
    is_project = is_new and (not wishes.workspace or str(root) == report.project or not exists)
    config = await asyncio.to_thread(
        load_config, root, {**wishes.settings, **({"layout": "memory"} if is_project else {})}
    )
    report.capture = config.capture.enabled if wishes.capture is None else wishes.capture
    if report.distill == "model" and not config.llm.model:
        raise ConfigError("--distill model needs the setting llm.model; --distill agent needs none")
    if is_new:
        report.changed[str(root)] = "made the workspace"
    if report.capture != config.capture.enabled:
        report.changed[str(root / SETTINGS_FILE)] = f"turned capture {'on' if report.capture else 'off'}"
    report.chats = str(
        (await asyncio.to_thread(Boundary(root).personal_folder) or config.memory_dir) / "chats"
    )
    if wishes.dry_run:
        return
    async with MemWeave(config) as memory:
        await with_store(memory, Store.relocate)
        if is_new:
            await memory.init()
        if report.capture != config.capture.enabled:
            await asyncio.to_thread(_set_capture, config, report.capture)
        await memory.index()
        await memory.search(
            "a first search downloads the model, which no hook does", max_results=1, all_scopes=True
        )
    workspace = await asyncio.to_thread(Workspace, config)
    if requests := await asyncio.to_thread(workspace.requests):
        report.warnings.append(workspace.boundary.advice(requests))
    if not report.capture:
        for state in await asyncio.to_thread(lambda: [s for s in sessions_of(workspace) if s.waiting]):
            async with locked(state.file, config.lock_timeout) as talk:
                talk.drop_waiting()
                talk.save()


def _set_capture(config: MemoryConfig, enabled: bool) -> None:
    import tomlkit

    file = Workspace(config).locate(SETTINGS_FILE)
    old = contents(file)
    document = tomlkit.parse(read_text(SETTINGS_FILE, old) if old else "")
    document.setdefault("capture", {})["enabled"] = enabled
    save([Save(file, old, tomlkit.dumps(document).encode())])


def _finish(
    adapter: Adapter, enrolled: InstallRecord, files: Registration, saves: list[Save], report: Report
) -> None:
    if report.removed:
        save(saves)
        files.remove_folders()
        enrolled.agents.pop(adapter.name, None)
        enrolled.save()
        return
    # `doctor` runs only the commands that are recorded here, and never what a pull has put into the files.
    enrolled.agents[adapter.name] = {
        "made": sorted(files.made),
        "distill": report.distill,
        "hooks": files.hook_commands(),
        "server": files.server_command(),
    }
    enrolled.save()
    save(saves)
