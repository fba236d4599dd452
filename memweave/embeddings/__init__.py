"""Embedding models, local and remote, and the cross-encoder."""
