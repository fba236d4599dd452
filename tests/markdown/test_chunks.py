import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave.markdown.blocks import read_blocks
from memweave.markdown.chunker import cut
from memweave.markdown.frontmatter import read_front_matter
from memweave.markdown.note import read_note
from memweave.markdown.version import ChunkSize
from memweave.text.splitter import estimate_tokens

SIZE = ChunkSize(200, 40)
STARTS = ["", "", "- ", "  - ", "1. ", "# ", "## ", "> ", "    ", "| ", "\t", "• ", "- [ ] "]
MARKS = ["", "```", "~~~", "---", "===", "|---|---|", "<div>", "* * *", "-", "[a]: b"]


def chunks(text, size=SIZE):
    return [
        (chunk.start_line, chunk.end_line, chunk.text)
        for chunk in cut(read_note("a.md", text), "memory", size)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "# T\n\n- one\n  more\n- two\n  - inner\n",
            [(3, 4, "- one\n  more"), (5, 5, "- two"), (6, 6, "  - inner")],
        ),
        ("First\nparagraph.\n\nSecond.", [(1, 2, "First\nparagraph."), (4, 4, "Second.")]),
        ("```\n# no heading\n\n- no item\n```\n", [(1, 5, "```\n# no heading\n\n- no item\n```")]),
        ("| a | b |\n|---|---|\n| c | d |\n", [(3, 3, "| c | d |")]),
        ("<!-- session:1\nx -->\n- fact <!-- hidden -->\n", [(3, 3, "- fact")]),
        ("Use `<!-- this -->` for comments.", [(1, 1, "Use `<!-- this -->` for comments.")]),
        ("```py\n\n- one\n- two\n", [(1, 1, "```py"), (3, 3, "- one"), (4, 4, "- two")]),
        ("# Call the bank\n# Next\ntext\n", [(3, 3, "text")]),
        ("# Call the bank\n", [(1, 1, "# Call the bank")]),
        ("• one\n• two\n", [(1, 1, "• one"), (2, 2, "• two")]),
        ("---\nJust a rule above.\n", [(2, 2, "Just a rule above.")]),
    ],
)
def test_block_is_a_chunk_with_its_exact_lines(text, expected):
    assert chunks(text) == expected


def test_long_paragraph_splits_at_sentences():
    found = chunks("\n".join(f"Sentence number {n} ends here." for n in range(12)), ChunkSize(21, 0))
    assert [(first, last) for first, last, _ in found] == [(1, 3), (4, 6), (7, 9), (10, 12)]


@given(
    st.lists(
        st.one_of(st.sampled_from(MARKS), st.sampled_from(STARTS).map(lambda s: s + "WORD")), max_size=25
    )
)
def test_every_word_is_indexed_at_its_own_line(shapes):
    lines = [shape.replace("WORD", f"word{chr(97 + n)}") for n, shape in enumerate(shapes)]
    found = list(cut(read_note("memory/a.md", "\n".join(lines)), "memory", SIZE))
    for chunk in found:
        assert chunk.text == "\n".join(lines[chunk.start_line - 1 : chunk.end_line]).rstrip()
    everything = " ".join(f"{chunk.text} {chunk.heading}" for chunk in found)
    content = [block.text for block in read_blocks(lines) if block.kind != "heading"]
    missing = set(re.findall("word[a-z]", " ".join(lines))) - set(re.findall("word[a-z]", everything))
    assert [word for word in missing if word in " ".join(content) or not content] == []


@given(st.text(max_size=400), st.integers(4, 60))
def test_any_text_gives_chunks_within_the_size_and_the_file(text, tokens):
    text = f"{text}\n\nkiln"
    found = chunks(text, ChunkSize(tokens, tokens // 4))
    assert found
    for first, last, piece in found:
        assert 1 <= first <= last <= text.count("\n") + text.count("\r") + 1
        assert estimate_tokens(piece) <= tokens


@given(st.lists(st.text("ab:-[]{}&*!|>'\" #%@`\t?,", max_size=12), max_size=6))
def test_any_front_matter_gives_texts_or_an_error(lines):
    front = read_front_matter(["---", "key: value", *lines, "---"])
    assert front.error or all(isinstance(item, str) for items in front.values.values() for item in items)
    assert front.end > 0


def test_aliases_in_front_matter_are_not_expanded():
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 30)]
    assert read_front_matter(["---", "k0: &k0 [x]", *levels, "title: no", "---"]).first("title") == "no"
