"""Read what was said from coding agents' logs and from other tools' exports. Nothing here writes."""
