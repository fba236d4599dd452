"""The rebuildable cache. All SQL lives here."""
