"""Conversations into memories, by the method of the Mem0 paper (Chhikara et al., 2025)."""
