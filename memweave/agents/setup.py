"""`mem setup`: connect a coding agent to a workspace, or disconnect it."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from memweave.agents import commands
from memweave.agents.adapters import ADAPTERS
from memweave.agents.adapters.base import LIMITS, Adapter
from memweave.agents.installs import HostRecord, InstallRecord, own_workspace, project_of
from memweave.agents.own_files import own_file_saves, provider_saves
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


def hook_entries(adapter: Adapter, command: str) -> dict[str, dict[str, Any]]:
    wanted = {name: kind for name, kind in adapter.events.items() if name not in adapter.unregistered}
    return {
        name: ({"matcher": adapter.tools} if kind == "tool" else {})
        | adapter.hook_entry(command, LIMITS[kind][0])
        for name, kind in wanted.items()
    }


async def set_up(adapter: Adapter, folder: Path, wishes: SetupOptions) -> Report:
    enrolled = await asyncio.to_thread(_enrolment, folder, wishes)
    project = str(enrolled.project) if enrolled.project else None
    report = Report(adapter.name, project, str(enrolled.workspace), wishes.remove, wishes.dry_run)
    if not wishes.remove:
        report.distill = wishes.distill or enrolled.agents.get(adapter.name, {}).get("distill", "off")
        report.approval = adapter.approval
    plan = await asyncio.to_thread(_Plan, adapter, enrolled, report)
    if not wishes.remove:
        await _prepare_workspace(enrolled.workspace, wishes, report)
    if not wishes.dry_run:
        await asyncio.to_thread(plan.carry_out)
    return report


def _enrolment(folder: Path, wishes: SetupOptions) -> InstallRecord:
    project = None if wishes.is_global else project_of(Path(os.path.realpath(folder)))
    if project == home_folder():
        raise ConfigError("the home folder is no project; run this in one, or add --global for all projects")
    # A new workspace goes in the main worktree, so that it outlives the others.
    enrolled = InstallRecord.of(project) or InstallRecord(
        project, nearest_workspace(project) or in_main_worktree(project) if project else own_workspace()
    )
    if wishes.workspace and not wishes.remove:
        enrolled.workspace = wishes.workspace
    return enrolled


class _Plan:
    """All edits of one run, so that nothing is written if one file is refused.

    Hooks go into the user's own settings, and act only where a record says so. Thus no path of this machine
    is in the project, and its worktrees need no files of their own.
    """

    def __init__(self, adapter: Adapter, enrolled: InstallRecord, report: Report) -> None:
        self._adapter, self._enrolled, self._report = adapter, enrolled, report
        self._saves: list[Save] = []
        everywhere = InstallRecord.of(None)
        made = everywhere.agents.get(adapter.name, {}).get("made", []) if everywhere else []  # by version 1.1
        self._host = HostRecord.of(adapter.name) or HostRecord(adapter.name, made)
        self._made = {*self._host.made, *enrolled.agents.get(adapter.name, {}).get("made", ())}
        others = [r for r in InstallRecord.every() if adapter.name in r.agents]
        self._is_last = report.removed and len(others) <= (adapter.name in enrolled.agents)
        if enrolled.project:
            self._take_out_of(enrolled.project)
        if self._is_last or not report.removed:
            (self._plugin if adapter.plugin else self._hooks)()
        self._skill()
        for item in self._saves:
            self._made.update(str(folder) for folder in item.location.parents if not folder.exists())

    def carry_out(self) -> None:
        name, enrolled = self._adapter.name, self._enrolled
        if not self._report.removed:  # first, so that a run that is cut short can still be undone
            enrolled.agents[name] = {"distill": self._report.distill}
            self._host.made = sorted(self._made)
            self._host.save()
            enrolled.save()
        save(self._saves)
        if self._is_last and (plugin := self._adapter.plugin_file()) and plugin.suffix == ".py":
            shutil.rmtree(plugin.with_name("__pycache__"), ignore_errors=True)
        for folder in sorted({f for item in self._saves for f in item.location.parents[:4]}, reverse=True):
            if str(folder) in self._made or (enrolled.project and enrolled.project in folder.parents):
                with contextlib.suppress(OSError):  # it holds something else
                    folder.rmdir()
        if self._report.removed:
            enrolled.agents.pop(name, None)
            enrolled.save()
        if self._is_last:
            self._host.delete()

    def _add(self, saves: list[Save], change: str) -> None:
        self._saves += saves
        self._report.changed |= {str(item.location): change for item in saves}

    def _take_out_of(self, project: Path) -> None:
        """Version 1.1 wrote into the project's own settings."""
        adapter = self._adapter
        for file in (*adapter.files(project), adapter.skill_file(project)):
            if project in file.parents:
                Boundary(project).checked(file)
        if adapter.files(project):
            # Without a record, as in a clone, nothing says which empty keys were there before.
            made = self._enrolled.agents.get(adapter.name, {}).get("made")
            files = Registration(adapter, project, None if made is None else set(made))
            files.set_hooks({})
            files.set_server(None)
            self._add(
                files.saves(), "removed what an earlier setup wrote, which belongs in your own settings"
            )
            self._warn_of_server(files)

    def _hooks(self) -> None:
        adapter, removed = self._adapter, self._report.removed
        files = Registration(adapter, None, self._made)
        hook, server = self._arguments()
        files.set_hooks(
            {} if removed else hook_entries(adapter, commands.hook_command(commands.program(), hook))
        )
        files.set_server(
            None if removed else adapter.server_entry(commands.server_command(commands.program(), server))
        )
        self._host.hooks, self._host.server = files.hook_commands(), files.server_command()
        for item in files.saves():
            held = (("hooks", files.hooks_file), ("MCP server", files.server_file))
            parts = " and the ".join(name for name, file in held if file == item.location)
            self._add([item], f"{'removed' if removed else 'registered'} the {parts}")
        self._made |= files.made
        self._warn_of_server(files)

    def _plugin(self) -> None:
        adapter, removed = self._adapter, self._report.removed
        hook, server = (commands.server_command(commands.program(), words) for words in self._arguments())
        text = (Path(__file__).with_name("plugins") / adapter.plugin).read_text("utf-8")
        for name, value in {"HOOK": hook, "SERVER": server, "TOOLS": adapter.tools}.items():
            text = text.replace(f"__{name}__", json.dumps(value, ensure_ascii=False))
        line = commands.hook_command(commands.program(), self._arguments()[0])
        self._host.hooks, self._host.server = dict.fromkeys(adapter.events, line), server
        if file := adapter.plugin_file():
            self._add(
                own_file_saves({file: text}, remove=removed),
                f"{'removed' if removed else 'wrote'} the plugin",
            )
        if file := adapter.provider_file():
            self._add(provider_saves(file, remove=removed), f"turned the plugin {'off' if removed else 'on'}")

    def _skill(self) -> None:
        """Several agents read one skill, and an agent may read one for all projects."""
        project, file = self._enrolled.project, self._adapter.skill_file(self._enrolled.project)
        sharers = (
            ADAPTERS[name] for name in self._enrolled.agents.keys() & ADAPTERS.keys() - {self._adapter.name}
        )
        is_needed = any(other.skill_file(project) == file for other in sharers)
        is_needed |= bool(project) and file == self._adapter.skill_file(None) and not self._is_last
        removed = self._report.removed and not is_needed
        self._add(
            own_file_saves({file: SKILL}, remove=removed), f"{'removed' if removed else 'wrote'} the skill"
        )

    def _arguments(self) -> tuple[list[str], list[str]]:
        name = self._adapter.name
        return ["hook", name, commands.IF_SET_UP], ["mcp", "--author", name, commands.IF_SET_UP]

    def _warn_of_server(self, files: Registration) -> None:
        if not self._report.removed and files.server() and not files.server_command():
            self._report.warnings.append(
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
