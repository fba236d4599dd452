"""`cli` with all of its commands."""

from memweave.cli import agents, conflicts, learning, maintenance, reading, review, serving, writing
from memweave.cli.app import cli

__all__ = ["agents", "cli", "conflicts", "learning", "maintenance", "reading", "review", "serving", "writing"]
