"""Facts about this machine: where a program is, and how many cores a process may use."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def find_program(name: str) -> str | None:
    """Look on PATH alone. Windows would try the current folder first, which may be a stranger's clone."""
    names = (f"{name}.exe", f"{name}.cmd") if sys.platform == "win32" else (name,)
    folders = filter(os.path.isabs, os.get_exec_path())
    return next(filter(None, (shutil.which(os.path.join(f, n)) for f in folders for n in names)), None)


def usable_cores(root: Path = Path("/")) -> int:
    """A container sees all of its host's cores, and is paused whenever it uses more than its quota."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([visible, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """The quota, in cores, of this process's control group and of each group above it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text("utf-8", "replace").splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:
        controllers, _, path = membership.partition(":")[2].partition(":")
        if not controllers:  # version 2
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):  # a container may have its own group mounted as the top one
            with contextlib.suppress(OSError, ValueError):  # no quota is "max" in version 2, and -1 in 1
                quota, period = map(int, b" ".join((mount / folder / f).read_bytes() for f in files).split())
                if quota > 0 and period > 0:
                    yield math.ceil(quota / period)
