"""Types of arguments."""

from __future__ import annotations

import datetime as dt
import math
import os
from typing import Any

import click


class _Day(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # generic only from click 8.4
    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dt.date:
        try:
            return value if isinstance(value, dt.date) else dt.date.fromisoformat(value)
        except ValueError:
            self.fail(f"{value!r} is not a date such as 2026-04-10", param, ctx)


class Number(click.FloatRange):
    """A range that also keeps out NaN and infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = float(super().convert(value, param, ctx))
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number", param, ctx)
        return number


DAY = _Day()
FRACTION = Number(0, 1)


def file_argument(written: str, workspace: str | os.PathLike[str]) -> str:
    """A path as results show it, else one from the current folder, as a shell completes it."""
    in_workspace = os.path.lexists(os.path.join(workspace, written))
    return os.path.abspath(written) if not in_workspace and os.path.lexists(written) else written
