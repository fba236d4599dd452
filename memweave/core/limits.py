"""Size limits, set well above real use. Larger input is refused at once, with the limit named."""

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_FRONT_MATTER_CHARS = 64 * 1024
MAX_QUERY_CHARS = 10_000
MAX_RESULTS = 10_000
MAX_MEMORY_CHARS = 100_000
MAX_METADATA_CHARS = 10_000
MAX_NAME_CHARS = 200
MAX_GRAPH_DEPTH = 10
