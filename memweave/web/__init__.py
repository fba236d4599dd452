"""HTTP: the review page, and what it shares with the MCP server."""
