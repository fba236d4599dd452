"""Find the git checkout around a folder, and run git in it so that it never prompts and always ends.

A checkout is found from git's own files, so that a search starts no git.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from memweave.core.system import find_program
from memweave.exceptions import GitError

TIMEOUT_SECONDS = 600.0  # hooks may run a whole test suite
_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.05

# git sets some of these for a hook or an alias that runs `mem`, and they then describe another repository.
_NOT_INHERITED = frozenset(
    {f"GIT_{name}" for name in ("DIR", "COMMON_DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "PREFIX")}
    | {f"GIT_{style}_PATHSPECS" for style in ("LITERAL", "GLOB", "NOGLOB", "ICASE")}
)
# A query then writes no index and so runs no hook. A bare repository can be a tracked folder of a clone,
# whose settings could name any program.
_QUERY = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit")

_SECONDS = 20
_GIT_FILE_BYTES = 1 << 20
_TRACKED = ("ls-files", "-t")  # each with a letter for its state
_WORKSPACES = ".workspaces"
_OWN_COMMIT = re.compile(r"\tcommit(?: \((?:initial|amend)\))?:")
_BARE = re.compile(r"^\s*bare\s*=\s*true", re.MULTILINE)


class GitFailedError(GitError):
    """git ran to its end, and reported a failure."""


@dataclass(frozen=True, slots=True)
class Git:
    """git in one folder. Setting `stop` ends the command that is running."""

    folder: Path
    stop: threading.Event = field(default_factory=threading.Event)
    timeout: float = field(default_factory=lambda: TIMEOUT_SECONDS)

    def query(
        self,
        *arguments: str,
        given: bytes | None = None,
        no: Collection[int] = (),
        variables: Mapping[str, str] | None = None,
    ) -> bytes:
        """Return the output of a command that changes nothing. It is empty for an exit status in `no`."""
        program = self._program(arguments[0])
        os.environ.setdefault("GIT_PYTHON_GIT_EXECUTABLE", program)  # the import runs it, and fails without
        from git import CommandError, cmd

        # The wrapper can only add variables. Those to drop come from git's hooks, which have `env`.
        dropped = [word for name in sorted(_NOT_INHERITED & os.environ.keys()) for word in ("-u", name)]
        locale = {name: os.environ.get(name, "") for name in ("LANGUAGE", "LC_ALL")}  # it would set them to C
        added = {"GIT_TERMINAL_PROMPT": "0", **locale, **(variables or {})}
        prefix = [find_program("env") or "env", *dropped, *map("=".join, added.items())] if dropped else []
        try:
            running = cmd.Git(self.folder).execute(
                [*prefix, program, *_QUERY, *arguments],
                istream=None if given is None else subprocess.PIPE,
                as_process=True,
                env=added,
                start_new_session=True,  # no terminal to prompt on, and one group to stop
            )
        except (CommandError, OSError) as error:
            raise GitError(f"cannot run git in {self.folder}: {error}") from error
        assert running.proc
        status, out, err = self._wait(running.proc, arguments[0], given)
        if status and status not in no:
            raise _failure(arguments[0], status, err)
        return b"" if status else out

    def change(self, *arguments: str, variables: Mapping[str, str] | None = None) -> None:
        """Run a command that may run hooks. They inherit git's options, so it is given none.

        GitPython would give it a pipe, and a job that a hook leaves in the background dies when that closes.
        """
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        with tempfile.TemporaryFile() as output:
            try:
                process = subprocess.Popen(
                    [self._program(arguments[0]), *arguments],
                    cwd=self.folder,
                    env={**inherited, **(variables or {})},
                    stdin=subprocess.DEVNULL,  # ours may carry MCP
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise GitError(f"cannot run git in {self.folder}: {error.strerror}") from error
            if status := self._wait(process, arguments[0], None)[0]:
                output.seek(0)
                raise _failure(arguments[0], status, output.read())

    def _program(self, command: str) -> str:
        if self.stop.is_set():
            raise GitError(f"git {command} was cancelled")
        if not (found := find_program("git")):
            raise GitError("git is not installed, or not on PATH; reviewing changes needs it")
        if not os.access(self.folder, os.X_OK):  # GitPython would run it in the current folder
            raise GitError(f"cannot run git in {self.folder}: it is missing, or closed to this user")
        return found

    def _wait(
        self, process: subprocess.Popen[bytes], command: str, given: bytes | None
    ) -> tuple[int, bytes, bytes]:
        streams: list[bytes] = []
        reader = threading.Thread(target=lambda: streams.extend(process.communicate(given)), daemon=True)
        reader.start()
        deadline = time.monotonic() + self.timeout
        while reader.is_alive() and not self.stop.is_set() and time.monotonic() < deadline:
            reader.join(_POLL_SECONDS)
        if not reader.is_alive():
            return process.returncode, streams[0], streams[1]
        _end(process, reader)
        if self.stop.is_set():
            raise GitError(f"git {command} was cancelled")
        raise GitError(
            f"git {command} did not finish in {self.timeout:g} seconds and was stopped; "
            "a hook, a filter or a signing program may be waiting for something"
        )


def _end(process: subprocess.Popen[bytes], reader: threading.Thread) -> None:
    if sys.platform == "win32":
        process.kill()
        reader.join(_GRACE_SECONDS)
    else:
        for number in (signal.SIGTERM, signal.SIGKILL):  # the first lets git remove its lock files
            with contextlib.suppress(OSError):
                os.killpg(process.pid, number)
            reader.join(_GRACE_SECONDS)


def _failure(command: str, status: int, output: bytes) -> GitFailedError:
    said = " ".join(output.decode(errors="replace").split())
    if len(said) > 500:  # a hook gives its verdict last
        said = f"{said[:150]} … {said[-350:]}"
    silent = f"{command} ended with status {status}; a hook may have refused it"
    return GitFailedError(f"git failed: {said or silent}")


@dataclass(frozen=True, slots=True)
class Checkout:
    top: Path  # of the work tree
    git: Path  # its own git directory
    common: Path  # the git directory that all worktrees of the repository share

    @property
    def is_linked(self) -> bool:
        """Whether `git worktree add` made it."""
        return self.git != self.common

    @property
    def is_genuine(self) -> bool:
        """Whether the git directory is this folder's. An archive's `.git` can name another project's."""
        if self.common.is_relative_to(self.top):
            return True
        if self.is_linked:
            named = _top_of(self.git)  # a worktree that was moved by hand is named at its old place
            return self.git.parent.parent == self.common and (named == self.top or not named.exists())
        return self.is_submodule

    @property
    def is_submodule(self) -> bool:
        around = checkout_of(self.top.parent)
        return bool(around and around.is_genuine and self.common.is_relative_to(around.git / "modules"))

    @property
    def head(self) -> str:
        return _text(self.git / "HEAD")

    @property
    def branch(self) -> str | None:
        """None if no branch is checked out."""
        return self.head.partition("ref: refs/heads/")[2] or None

    @property
    def last_arrival(self) -> str:
        """Changes whenever others' commits may have come in. It is empty if all were made here, in a row."""
        steps = _text(self.git / "logs/HEAD").split("\n")
        latest = next((step for step in reversed(steps) if not _OWN_COMMIT.search(step)), "")
        return latest + _text(self.git / "MERGE_HEAD") + self.squashed

    @property
    def squashed(self) -> str:
        """The commit that `git merge --squash` has taken in, until that is committed."""
        found = re.search(r"^commit (\w+)", _text(self.git / "SQUASH_MSG"), re.MULTILINE)
        return found[1] if found else ""

    @property
    def has_remote(self) -> bool:
        return "[remote " in _text(self.common / "config")

    @property
    def is_sparse(self) -> bool:
        return os.path.exists(self.git / "info/sparse-checkout")

    def configure(self, key: str, value: str) -> None:
        """Set one of the repository's own settings, unless it has that value. Raises GitError."""
        if value not in _text(self.common / "config"):
            Git(self.top, timeout=_SECONDS).change("config", "--local", key, value)

    def main(self) -> Path:
        """The top of the main worktree. In a bare repository, that is the one on the default branch."""
        if not (self.is_linked and self.is_genuine):
            return self.top
        if self.common.name == ".git" and not _BARE.search(_text(self.common / "config")):
            return self.common.parent
        default = _text(self.common / "HEAD")
        return next((other.top for other in self.linked() if other.head == default), self.top)

    def linked(self) -> Iterator[Checkout]:
        """The repository's linked worktrees."""
        for git in sorted(self.common.glob("worktrees/*")):
            if (found := _checkout_at(_top_of(git))) and found.git == git:
                yield found

    def personal_folder(self, folder: Path) -> Path:
        """Where the workspace in `folder` keeps what no git command may commit or clean."""
        own = self.common / "memweave"
        name = folder.relative_to(self.top).as_posix().replace("%", "%25").replace("/", "%2F")
        return own if folder == self.top else own / _WORKSPACES / name

    def orphans(self) -> list[Path]:
        """The personal folders of subfolders that no worktree has any more."""
        tops = {self.main(), self.top, *(other.top for other in self.linked())}
        folders = sorted((self.personal_folder(self.top) / _WORKSPACES).glob("*"))
        names = {folder: folder.name.replace("%2F", "/").replace("%25", "%") for folder in folders}
        return [folder for folder in folders if not any((top / names[folder]).is_dir() for top in tops)]

    def tracked(self, *places: Path) -> set[Path]:
        """The files at or under `places` that git tracks. Raises GitError."""
        return {self.top / entry[2:] for entry in self._listed(_TRACKED, places)}

    def skipped(self, folder: Path) -> set[Path]:
        """The tracked files under `folder` that a sparse checkout leaves out. Raises GitError."""
        return {self.top / entry[2:] for entry in self._listed(_TRACKED, [folder]) if entry[0] == "S"}

    def changed(self, folder: Path) -> set[Path]:
        """The files under `folder` that this worktree has added or edited, and the main one has not."""
        edited = ("diff", "--name-only", "--diff-filter=d", "--merge-base", "main-worktree/HEAD")
        added = ("ls-files", "--others", "--exclude-standard")
        return {self.top / name for command in (edited, added) for name in self._listed(command, [folder])}

    def _listed(self, command: Iterable[str], places: Iterable[Path]) -> list[str]:
        named = [f":(icase,literal){place.relative_to(self.top).as_posix()}" for place in places]
        git = Git(self.top, timeout=_SECONDS)
        listed = git.query("--git-dir=.git", "--work-tree=.", *command, "-z", "--", *named)
        return os.fsdecode(listed).split("\0")[:-1]


def checkout_of(folder: Path) -> Checkout | None:
    """The checkout that holds `folder`, a path with no links in it.

    As git does, this stays on one file system and passes over another account's repository.
    """
    top, own = str(folder), None  # not pathlib, which takes longer than the disk: every search does this
    with contextlib.suppress(OSError):
        while True:
            if status := _folder_status(top):
                own = own or status
                if status.st_dev != own.st_dev:
                    break
                found = os.access(f"{top}/.git", os.F_OK) and _checkout_at(Path(top))
                if found and _is_ours(found.common, own.st_uid):
                    return found
            if top == (top := os.path.dirname(top)):
                break
    return None


def _folder_status(folder: str) -> os.stat_result | None:
    with contextlib.suppress(OSError, ValueError):
        return status if stat.S_ISDIR((status := os.stat(folder)).st_mode) else None
    return None


def branch_at(folder: Path) -> str | None:
    return checkout.branch if (checkout := checkout_of(folder)) else None


def in_main_worktree(folder: Path) -> Path:
    """The same folder in the main worktree of its repository, or else `folder` itself."""
    checkout = checkout_of(folder)
    return checkout.main() / folder.relative_to(checkout.top) if checkout else folder


def tracked(location: Path) -> list[Path]:
    """List the tracked files at or under `location`. The list is empty if git cannot say."""
    with contextlib.suppress(GitError):
        if checkout := checkout_of(location.parent):
            return list(checkout.tracked(location))
    return []


def _checkout_at(top: Path) -> Checkout | None:
    git = top / ".git"
    if not os.path.lexists(git):
        return None
    git = _real(top / (_text(git).removeprefix("gitdir: ") or ".git"))
    return Checkout(top, git, _real(git / _text(git / "commondir"))) if (git / "HEAD").exists() else None


def _top_of(git: Path) -> Path:
    """The worktree that a linked git directory says it belongs to."""
    return _real(git / _text(git / "gitdir")).parent


def _is_ours(folder: Path, owner: int) -> bool:
    return os.name != "posix" or folder.stat().st_uid in (owner, os.geteuid())


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        if file.is_file() and file.stat().st_size < _GIT_FILE_BYTES:
            return os.fsdecode(file.read_bytes()).replace("\0", "").strip()
    return ""
