"""The commands by which an agent starts `mem`. They must outlive an upgrade, and fit the agent's shell."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

IF_SET_UP = "--if-set-up"


def is_windows() -> bool:
    return sys.platform == "win32"


def program() -> list[str]:
    """This installation's `mem` by its full path, since an agent may lack the shell's PATH.

    A link to it is preferred: an upgrade keeps the link, and replaces the folder behind it.
    """
    name = "mem.exe" if is_windows() else "mem"
    started, installed = (
        Path(sys.argv[0]).absolute().with_name(name),
        Path(sysconfig.get_path("scripts"), name),
    )
    own = [script for script in (started, installed) if sys.argv[0] and script.is_file()]
    if not own:
        return [sys.executable, "-P", "-m", "memweave"]  # -P: not a clone's module
    on_path = Path(shutil.which(name) or own[0]).absolute()
    return [str(on_path if on_path.is_symlink() and on_path.samefile(own[0]) else own[0])]


def hook_command(start: Sequence[str], arguments: Sequence[str]) -> str:
    """A line for a shell. It always succeeds, since some agents block the prompt after a failed hook."""
    if is_windows():
        return f"{' '.join(map(_for_any_shell, [*start, *arguments]))}; exit 0"
    # If the installation has moved, PATH may know where to.
    moved = "" if list(start) == ["mem"] else f" 2>/dev/null || {shlex.join(['mem', *arguments])}"
    return f"{shlex.join([*start, *arguments])}{moved} || true"


def server_command(start: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """The words of a process, which agents start with no shell."""
    if is_windows():
        return [*start, *arguments]
    script = f'test -x {shlex.quote(start[0])} && exec {shlex.join(start)} "$@"; exec mem "$@"'
    return ["/bin/sh", "-c", script, "mem", *arguments]


def _for_any_shell(word: str) -> str:
    """PowerShell takes a quoted first word for a string, and bash has no `&` to call it with.

    Both read quotes in the middle of a word.
    """

    def quoted(found: re.Match[str]) -> str:
        return f'"{found[0]}"' if found[0] in "'‘’" else f"'{found[0]}'"

    return re.sub(r"['‘’]|[^\w/:.'‘’-]+", quoted, word.replace(os.sep, "/").replace("\\", "/"))
