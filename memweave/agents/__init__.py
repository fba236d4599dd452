"""Coding agents: set them up, answer their hooks, and check that all of it works."""
