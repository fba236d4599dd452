"""The HTTP API that `mem api` serves."""
