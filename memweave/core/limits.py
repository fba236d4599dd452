"""Size limits, set well above real use. Larger input is refused at once, with the limit named."""

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_FRONT_MATTER_CHARS = 64 * 1024
MAX_QUERY_CHARS = 10_000
MAX_RESULTS = 10_000
MAX_MEMORY_CHARS = 100_000
MAX_METADATA_CHARS = 10_000
MAX_NAME_CHARS = 200
MAX_GRAPH_DEPTH = 10
MAX_CITATIONS = 20
MAX_TURN_CHARS = 50_000
MAX_LOG_LINE_CHARS = 16 * 1024 * 1024
SMALL_INDEX_CHUNKS = 5_000  # up to this many, work on the whole index takes only a moment
SMALL_SCOPE_CHUNKS = 1_000  # a scope of up to this many is searched by reading all of it
