"""Keep the index up to date with the files: first their text, then its vectors."""
