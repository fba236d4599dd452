"""The subcommands of `mem`. Each module registers its own when it is imported."""

from __future__ import annotations

import importlib

TYPE_CHECKING = False  # importing `typing` would cost a hook more than its search does
if TYPE_CHECKING:
    import click

_MODULES = ("read", "write", "git", "learn", "admin", "serve", "agents")


def load(only: str | None = None) -> click.Group:
    """Return the program with all of its commands, or with `only` that module's, which starts sooner."""
    from memweave.cli.app import cli

    for module in [only] if only else _MODULES:
        importlib.import_module(f"{__name__}.{module}")
    return cli
