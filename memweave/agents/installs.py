"""Which workspace serves a folder, by the records that `mem setup` keeps for this user."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from memweave.config import SETTINGS_FILE, MemoryConfig
from memweave.core.filters import Project, is_name
from memweave.exceptions import StorageError
from memweave.text.display import one_line
from memweave.workspace.git import checkout_of, in_main_worktree
from memweave.workspace.settings import home_folder, is_workspace, nearest_workspace
from memweave.workspace.trust import (
    Boundary,
    record_about,
    repository_value,
    save_record,
    save_record_about,
    user_record,
)

_RECORDS, _HOSTS = "agents", "hosts"
_GLOBAL = "global"
_NAMESPACE = ".namespace"


@dataclass(slots=True)
class InstallRecord:
    """What `mem setup` did for one project and its worktrees, or for all projects if `project` is None."""

    project: Path | None
    workspace: Path
    agents: dict[str, dict[str, Any]] = field(default_factory=dict)  # the choices for each
    is_outdated: bool = False  # the project has moved, or the record still goes by its path

    @classmethod
    def of(cls, project: Path | None) -> InstallRecord | None:
        if project is None:
            return cls._read(user_record(_RECORDS, _GLOBAL))
        return cls._read(record_about(_RECORDS, project), project)

    @classmethod
    def every(cls) -> list[InstallRecord]:
        return list(
            filter(None, map(cls._read, sorted(user_record(_RECORDS, _GLOBAL).parent.glob("*.json"))))
        )

    def save(self) -> None:
        project = self.project
        values = {
            "project": project and str(project),
            "workspace": str(self.workspace),
            "agents": self.agents,
        }
        if project is None:
            save_record(user_record(_RECORDS, _GLOBAL), values if self.agents else None)
        else:
            values["main"] = str(in_main_worktree(project))
            save_record_about(_RECORDS, project, values if self.agents else None)

    @classmethod
    def _read(cls, file: Path, project: Path | None = None) -> InstallRecord | None:
        """`project` is where the recorded one is now, or another worktree of it."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            values = json.loads(file.read_bytes())
            recorded = Path(values["project"]) if values["project"] else None
            found = cls(project or recorded, Path(values["workspace"]), dict(values["agents"]))
            if project and recorded:
                found._follow(project, recorded, Path(values.get("main", recorded)))
                found.is_outdated |= "main" not in values
            return found
        return None

    def _follow(self, project: Path, recorded: Path, main: Path) -> None:
        for record in self.agents.values():
            record["made"] = [name.replace(str(recorded), str(project), 1) for name in record.get("made", ())]
        here, there = checkout_of(project), checkout_of(main)
        if here and not (there and there.common == here.common and main.is_dir()):
            self.is_outdated = True
            if self.workspace.is_relative_to(main):
                self.workspace = in_main_worktree(project) / self.workspace.relative_to(main)


@dataclass(slots=True)
class HostRecord:
    """What setup has put into one agent's user settings, which serve every project that is set up for it."""

    agent: str
    made: list[str] = field(default_factory=list)  # the files, folders and keys that it created
    # `doctor` runs only the commands that are recorded here.
    hooks: dict[str, str] = field(default_factory=dict)
    server: list[str] | None = None

    @classmethod
    def of(cls, agent: str) -> HostRecord | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            return cls(**json.loads(user_record(_HOSTS, agent).read_bytes()))
        return None

    def save(self) -> None:
        save_record(user_record(_HOSTS, self.agent), dataclasses.asdict(self))

    def delete(self) -> None:
        save_record(user_record(_HOSTS, self.agent), None)


def choices_at(agent: str, folder: Path) -> dict[str, Any] | None:
    """What was chosen when the agent was set up for this folder's project or for all. None if it was not."""
    records = (_enrolment_around(Path(os.path.realpath(folder))), InstallRecord.of(None))
    return next((record.agents[agent] for record in records if record and agent in record.agents), None)


class MemoryLocation(NamedTuple):
    workspace: Path
    namespace: Project | None = None  # keeps projects apart in the user's own workspace
    enrolment: InstallRecord | None = None  # of the project that `mem setup` has tied to the workspace


def locate(folder: Path, named: Path | None, *, is_global: bool) -> MemoryLocation | None:
    """A global hook runs in any folder, so it uses only workspaces that the user has set up or trusted."""
    folder = Path(os.path.realpath(folder))
    if named and not is_global:
        return MemoryLocation(named)
    if enrolled := _enrolment_around(folder):
        return MemoryLocation(enrolled.workspace, None, enrolled)
    nearest = nearest_workspace(folder)
    if nearest and Boundary(nearest).is_trusted:
        return MemoryLocation(nearest)
    if is_global or InstallRecord.of(None):
        return MemoryLocation(named or own_workspace(), namespace_of(project_of(folder)))
    return MemoryLocation(nearest) if nearest else None


def locate_for_command(folder: Path) -> MemoryLocation | None:
    """Like a hook, except that whoever types a command inside a workspace means that one."""
    nearest, enrolled = nearest_workspace(folder), _enrolment_around(folder)
    if enrolled and enrolled.project:
        project = in_main_worktree(enrolled.project)
        if not (nearest and project in nearest.parents):
            return MemoryLocation(enrolled.workspace, None, enrolled)
    if nearest:
        return MemoryLocation(nearest)
    project = project_of(folder)
    if InstallRecord.of(None) or repository_value(project, _NAMESPACE, None):  # the plugin has no record
        return MemoryLocation(own_workspace(), None if folder == home_folder() else namespace_of(project))
    return None


def ready(place: MemoryLocation, *, named: bool) -> MemoryLocation:
    """Only the default workspace is made on demand, since the plugin has no step that sets it up."""
    if place.workspace == default_workspace():
        (place.workspace / "memory").mkdir(parents=True, exist_ok=True)
    elif not (os.path.isdir(place.workspace) if named else is_workspace(place.workspace)):
        raise StorageError(
            f"the workspace {place.workspace} has been moved or deleted; run `mem setup` again"
        )
    if place.enrolment and place.enrolment.is_outdated:
        with contextlib.suppress(StorageError):
            place.enrolment.save()
    return place


def own_workspace() -> Path:
    enrolled = InstallRecord.of(None)
    return enrolled.workspace if enrolled else default_workspace()


def default_workspace() -> Path:
    return Path(MemoryConfig().workspace_dir)


def project_of(folder: Path) -> Path:
    """The nearest folder that has .git or memweave.toml, other than the home; or else `folder`."""
    above = (parent for parent in (folder, *folder.parents) if parent != home_folder())
    return next(
        (p for p in above if any(os.path.lexists(p / name) for name in (".git", SETTINGS_FILE))), folder
    )


def namespace_of(project: Path) -> Project:
    """A repository keeps its namespace in its git directory, also for its worktrees and submodules."""
    while (checkout := checkout_of(project)) and checkout.top == project and checkout.is_submodule:
        project = project_of(project.parent)
    main = in_main_worktree(project)
    by_path = _name_by_path(main)

    def claim() -> str:
        """The first repository at a path takes that path's name, under which version 1.1 stored its lines."""
        if (record := user_record("namespaces", by_path)).exists():
            return f"{by_path.rpartition('-')[0]}-{os.urandom(3).hex()}"
        save_record(record, by_path)
        return by_path

    kept = repository_value(project, _NAMESPACE, claim) if checkout and checkout.top == project else None
    return Project(kept if kept and is_name(kept) else by_path)


def former_namespaces(folder: Path) -> set[str]:
    """The names under which version 1.1 kept this checkout and its repository's worktrees apart."""
    project = project_of(Path(os.path.realpath(folder)))
    if (checkout := checkout_of(project)) is None or not checkout.is_genuine:
        return set()
    tops = [other.top for other in checkout.linked()] + ([checkout.top] if checkout.is_submodule else [])
    return {name for name in map(_name_by_path, tops) if not user_record("namespaces", name).exists()}


def _name_by_path(folder: Path) -> str:
    name = "-".join(one_line(folder.name).split())[:60]
    return f"{name}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:6]}"


def _enrolment_around(folder: Path) -> InstallRecord | None:
    checkout, main = checkout_of(folder), in_main_worktree(folder)
    inside = [p for p in (folder, *folder.parents) if checkout and p.is_relative_to(checkout.top)]
    return next(filter(None, map(InstallRecord.of, dict.fromkeys([*inside, main, *main.parents]))), None)
