"""Run git so that it never prompts, never reads our standard input, and always ends."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from memweave.core.programs import find_program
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
        variables = {"GIT_TERMINAL_PROMPT": "0", **(variables or {})}
        status, out, err = self._run(_QUERY, arguments, variables, given, subprocess.PIPE)
        if status and status not in no:
            raise _failure(arguments[0], status, err)
        return b"" if status else out

    def change(self, *arguments: str, variables: Mapping[str, str] | None = None) -> None:
        """Run a command that may run hooks. They inherit git's options, so it is given none."""
        # Not a pipe, which a job that a hook leaves in the background would keep open.
        with tempfile.TemporaryFile() as output:
            status, _, _ = self._run((), arguments, variables or {}, None, output)
            if status:
                output.seek(0)
                raise _failure(arguments[0], status, output.read())

    def _run(
        self,
        options: Sequence[str],
        arguments: Sequence[str],
        variables: Mapping[str, str],
        given: bytes | None,
        output: int | IO[bytes],
    ) -> tuple[int, bytes, bytes]:
        if self.stop.is_set():
            raise GitError(f"git {arguments[0]} was cancelled")
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        try:
            process = subprocess.Popen(
                [_program(), *options, *arguments],
                cwd=self.folder,
                env={**inherited, **variables},
                stdin=subprocess.DEVNULL if given is None else subprocess.PIPE,  # ours may carry MCP
                stdout=output,
                stderr=output,
                start_new_session=True,  # no terminal to prompt on, and one group to stop
            )
        except OSError as error:
            raise GitError(f"cannot run git in {self.folder}: {error.strerror}") from error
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
            raise GitError(f"git {arguments[0]} was cancelled")
        raise GitError(
            f"git {arguments[0]} did not finish in {self.timeout:g} seconds and was stopped; "
            "a hook, a filter or a signing program may be waiting for something"
        )


def _program() -> str:
    if found := find_program("git"):
        return found
    raise GitError("git is not installed, or not on PATH; reviewing changes needs it")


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
