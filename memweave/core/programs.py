"""Find other programs."""

from __future__ import annotations

import os
import shutil
import sys


def find_program(name: str) -> str | None:
    """Look on PATH alone. Windows would try the current folder first, which may be a stranger's clone."""
    names = (f"{name}.exe", f"{name}.cmd") if sys.platform == "win32" else (name,)
    folders = filter(os.path.isabs, os.get_exec_path())
    return next(filter(None, (shutil.which(os.path.join(f, n)) for f in folders for n in names)), None)
