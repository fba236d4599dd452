"""Pure functions that read Markdown: front matter, blocks and chunks."""
