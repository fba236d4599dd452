"""Which workspace an agent uses in a folder, by the records that `mem setup` keeps for this user."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from memweave.config import SETTINGS_FILE, MemoryConfig
from memweave.core.scope import Project
from memweave.exceptions import StorageError
from memweave.text.display import one_line
from memweave.text.encoding import decode_settings
from memweave.transcripts.log import dig
from memweave.workspace.settings import home_folder, is_workspace, nearest_workspace
from memweave.workspace.trust import Boundary, save_record, user_record

_RECORDS = "agents"
_GLOBAL = "global"


@dataclass(slots=True)
class Enrolment:
    """What `mem setup` did for one project, or for all projects if `project` is None."""

    project: Path | None
    workspace: Path
    agents: dict[str, dict[str, Any]] = field(default_factory=dict)  # see `setup._finish`

    @classmethod
    def of(cls, project: Path | None) -> Enrolment | None:
        return cls._read(user_record(_RECORDS, project or _GLOBAL))

    @classmethod
    def every(cls) -> list[Enrolment]:
        return list(
            filter(None, map(cls._read, sorted(user_record(_RECORDS, _GLOBAL).parent.glob("*.json"))))
        )

    def save(self) -> None:
        values = {"project": self.project and str(self.project), "workspace": str(self.workspace)}
        save_record(
            user_record(_RECORDS, self.project or _GLOBAL),
            values | {"agents": self.agents} if self.agents else None,
        )

    @classmethod
    def _read(cls, file: Path) -> Enrolment | None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            values = json.loads(file.read_bytes())
            project = Path(values["project"]) if values["project"] else None
            return cls(project, Path(values["workspace"]), dict(values["agents"]))
        return None


class Place(NamedTuple):
    workspace: Path
    namespace: Project | None = None  # keeps projects apart in the user's own workspace
    served: tuple[str, ...] = ()  # the agents whose project hooks serve this folder
    capture: bool = True  # False if the project forbids it, whatever the workspace allows


def locate(folder: Path, named: Path | None, *, is_global: bool) -> Place | None:
    """A global hook runs in any folder, so it uses only workspaces that the user has set up or trusted."""
    folder = Path(os.path.realpath(folder))
    if named and not is_global:
        return Place(named)
    if enrolled := next(filter(None, map(Enrolment.of, (folder, *folder.parents))), None):
        return Place(enrolled.workspace, served=tuple(enrolled.agents))
    nearest = nearest_workspace(folder)
    if nearest and Boundary(nearest).is_trusted:
        return Place(nearest)
    if is_global or Enrolment.of(None):
        return Place(named or own_workspace(), namespace_of(project_of(folder)), (), _allows_capture(nearest))
    return Place(nearest) if nearest else None


def ready(place: Place, *, named: bool) -> Place:
    """Only the default workspace is made on demand, since the plugin has no step that sets it up."""
    if place.workspace == default_workspace():
        (place.workspace / "memory").mkdir(parents=True, exist_ok=True)
    elif not (os.path.isdir(place.workspace) if named else is_workspace(place.workspace)):
        raise StorageError(
            f"the workspace {place.workspace} has been moved or deleted; run `mem setup` again"
        )
    return place


def own_workspace() -> Path:
    enrolled = Enrolment.of(None)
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
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:6]
    return Project(f"{'-'.join(one_line(project.name).split())[:60]}-{digest}")


def _allows_capture(workspace: Path | None) -> bool:
    """This one setting is honoured even in a workspace that is not trusted, since it can only forbid."""
    if workspace is None:
        return True
    try:
        settings = tomllib.loads(
            decode_settings(Boundary(workspace, strict=True).contents(SETTINGS_FILE) or b"").text
        )
    except (OSError, ValueError, RecursionError):
        return False
    return dig(settings, dict, "capture").get("enabled") is not False
