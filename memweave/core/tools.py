"""The names of the agents and formats that memweave knows, for the command line's choices."""

AGENTS = ("claude", "codex", "gemini", "cursor")
IMPORT_FORMATS = (*AGENTS, "chatgpt", "claude-ai", "mem0", "messages")
