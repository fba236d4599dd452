"""Read environment variables that turn something on. A hook imports this first, so it imports nothing."""

BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def is_on(switch: str | None) -> bool:
    """Whether a variable with this value is on. An unknown word counts as on."""
    word = (switch or "").strip().lower()
    return BOOLEANS.get(word, bool(word))
