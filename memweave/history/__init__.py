"""Review memory with git."""
