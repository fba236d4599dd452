"""The folder of Markdown: which files are memory, and what they hold."""
