"""The public classes `MemWeave` and `SyncMemWeave`, and the parts that they put together."""
