"""The subcommands of `mem`, by job."""

MODULES = ("read", "write", "git", "learn", "admin", "serve", "agents")
