"""Limits well above real use. Input past one is refused at once, by name."""

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_FRONT_MATTER_CHARS = 64 * 1024
MAX_QUERY_CHARS = 10_000
MAX_RESULTS = 10_000
