"""Every tuned number of the ranking. docs/ranking.md says how they fit together."""

# Keywords
BM25_K1 = 1.2  # as in FTS5
BM25_B = 0.5  # chunks differ in length by kind more than by wordiness
CONTEXT_TERM = 0.6  # a word in a heading or file name, against one in the line
FUNCTION_WORD = 0.1  # grammar breaks ties between lines and nothing more
CHARACTER_PAIR = 0.6  # overlapping pairs count each character twice
LOOSE_MATCH = 0.6  # other accents, or an identifier's parts, against the exact form
MAX_QUERY_TERMS = 64  # the rarest are kept

# Fusion
MIN_CANDIDATES = 50  # from each side, however few results are asked for
UNRELATED_COSINE = 0.1
CERTAIN_COSINE = 0.8

# Time
FADE_DAYS = 30.0  # the age at which half of the fading is done
FADE_FLOOR = 0.93  # age settles near-ties only
LATEST_FLOOR = 0.3  # unless the query asks how things stand now
