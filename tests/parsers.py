"""What must hold for any input to our own parsers. Run as a program, it fuzzes one with atheris:

python -m tests.parsers lines -max_total_time=180
"""

import contextlib
import datetime as dt
import sys

if __name__ == "__main__":
    import atheris

    importing = atheris.instrument_imports(include=["memweave"])
else:
    importing = contextlib.nullcontext()

with importing:
    from memweave.core.validation import as_day, as_duration
    from memweave.exceptions import ConfigError
    from memweave.learning.exchanges import read_transcript, read_turns
    from memweave.markdown.chunker import cut, records_of
    from memweave.markdown.entry import Entry
    from memweave.markdown.mark import with_values
    from memweave.markdown.note import read_note
    from memweave.markdown.version import ChunkSize
    from memweave.search.query import read_question
    from memweave.search.searcher import pieces, snippet
    from memweave.text.display import storable
    from memweave.text.encoding import NotTextError, decode, split_lines
    from memweave.text.redaction import SecretFilter
    from memweave.workspace.splice import Lines


def _reads(text, path="memory/a.md"):
    note, length = read_note(path, text), len(split_lines(text))
    for chunk in cut(note, "memory", ChunkSize(30, 5)):
        assert 1 <= chunk.start_line <= chunk.end_line <= length
        assert "\0" not in chunk.text and chunk.text.encode()
    records_of(note, "memory")
    return note


def files(data):
    with contextlib.suppress(NotTextError):
        _reads(decode(data).text, "memory/entities/a.md")
        assert Lines(data).spliced({}) == data


def lines(data):
    text = data.decode(errors="replace")
    _reads(f"- [a] b <!-- mem {text} -->")
    if words := text.replace("\r\n", "\n").strip():
        entry = Entry(words, fields=with_values({}, id="abcdefgh", user="an", metadata={words[:9]: words}))
        [part] = _reads("\n".join(entry.lines())).parts
        assert (part.memory.text, part.owner, part.memory.metadata) == (
            words,
            ("an", None),
            {words[:9]: words},
        )


def front_matter(data):
    text = data.decode(errors="replace")
    note = _reads(f"---\nuser: an\n{text}\n---\n- Private.\n")
    assert all(part.hidden or part.memory.user for part in note.parts)
    assert note.parts or "<!--" in text  # only a comment can swallow the last line


def queries(data):
    text = storable(data.decode(errors="replace"))
    question = read_question(text, dt.date(2026, 6, 17))
    question.terms(), question.topic(())
    assert "".join(pieces(text, question)) == text and len(snippet(text * 3, question, 20)) <= 20


def dates(data):
    text = data.decode(errors="replace")
    for day in (dt.date(2024, 2, 29), dt.date.min, dt.date.max):
        period = read_question(storable(text), day).timing.period
        assert period is None or period.first <= period.last
    for read in (as_day, as_duration):
        with contextlib.suppress(ConfigError):
            read("it", text)
    _reads(
        f"---\ndate: {text}\n---\n- a [[b]] ({text}) \n- c <!-- mem at={text} expires={text} -->",
        "memory/entities/a.md",
    )


def transcripts(data):
    with contextlib.suppress(ConfigError):
        read_turns(read_transcript(data.decode(errors="replace"), "chat"), None, SecretFilter("redact"))


CHECKS = {check.__name__: check for check in (files, lines, front_matter, queries, dates, transcripts)}
WORDS = [
    *(
        "<!--",
        "-->",
        "<!-- mem ",
        "id=",
        "user=",
        "at=",
        "rev=",
        "meta.",
        "%20",
        "~~",
        "```",
        "---\n",
        "\n- ",
    ),
    *(
        "\n  ",
        "[[",
        "]]",
        "[x] ",
        "# ",
        "| ",
        "&#10;",
        "\\",
        "\r",
        "\0",
        "\ufeff",
        "\u2028",
        "\xa0",
        ": ",
        "&a ",
        "*a",
    ),
    *(
        "2024-02-29",
        "0001-01-01",
        "9999-12-31",
        "T23:59+14:00",
        " to ",
        "last ",
        "in ",
        "May ",
        " ago",
        " days",
    ),
    *("tháng ", "năm ", "tuần trước", "昨天", "年", "月", "天前", "12", "Đà Nẵng", "OPS-0712", "7d"),
    *('{"role": "user", "content": ', '"timestamp": ', '{"text": ', '"a"', "1e999", "[", "]", "}", ", "),
]

if __name__ == "__main__":
    import tempfile

    with tempfile.NamedTemporaryFile("w") as dictionary:
        dictionary.writelines(
            '"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in WORDS
        )
        dictionary.flush()
        options = [f"-dict={dictionary.name}", "-max_len=400", "-timeout=5", *sys.argv[2:]]
        atheris.Setup([sys.argv[0], *options], CHECKS[sys.argv[1]])
        atheris.Fuzz()
