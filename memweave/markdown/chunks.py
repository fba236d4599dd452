"""Blocks into the chunks that are searched."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memweave.markdown.blocks import Block
from memweave.markdown.plain import plain_text
from memweave.records import SPEAKER_MARK, Chunk
from memweave.text.labels import label, speakers
from memweave.text.size import clip, split_to_fit
from memweave.text.words import normalize, terms

# A day or a time names a log's section and says nothing of its topic.
_WHEN = re.compile(r"\b\d{4}-\d\d-\d\d(?!\d)|\b\d\d?:\d\d\b")
_CONTEXT_TOKENS = 24  # of headings in front of a passage; more would drown a short line
_KEYWORD_CONTEXT_CHARS = 500


@dataclass(frozen=True, slots=True)
class ChunkSize:
    tokens: int
    overlap: int

    def within(self, model_limit: int | None) -> ChunkSize:
        """Leave the model room for the headings and its own start and end marks."""
        if model_limit is None:
            return self
        tokens = min(self.tokens, model_limit - _CONTEXT_TOKENS - 4)
        return ChunkSize(tokens, self.overlap * tokens // self.tokens)


def cut(blocks: Sequence[Block], size: ChunkSize, title: str, keywords: str) -> Iterator[Chunk]:
    """`title` heads every block; `keywords` (the file's name and tags) are context for keywords only."""
    contexts: dict[tuple[str, ...], tuple[str, str]] = {}
    labels = [label(block.text) for block in blocks]
    talking = speakers(labels)
    for block, names in zip(blocks, labels, strict=True):
        speaker = [SPEAKER_MARK + name for name in names] if names in talking else []
        heading = " > ".join(block.headings)[:_KEYWORD_CONTEXT_CHARS]
        line, counted = block.start + 1, 0
        by_line = block.kind in ("code", "table")
        for start, end in split_to_fit(block.text, size.tokens, size.overlap, by_line=by_line):
            piece = block.text[start:end].rstrip()
            text = _without_blank_first_lines(piece)
            start += len(piece) - len(text)
            line, counted = line + block.text.count("\n", counted, start), start
            own_terms = terms(text)
            if not own_terms or (block.kind == "heading" and not _topic(text)):
                continue
            columns = block.text[:_KEYWORD_CONTEXT_CHARS].partition("\n")[0]
            above = (title, *block.headings, block.parent, columns if block.kind == "table" and start else "")
            if above not in contexts:
                contexts[above] = _context(above, keywords)
            lead, context = contexts[above]
            context = " ".join([*speaker, context]).strip()
            passage = normalize(lead + (plain_text(text) or text))
            yield Chunk(line, line + text.count("\n"), text, heading, passage, " ".join(own_terms), context)


def _context(above: tuple[str, ...], keywords: str) -> tuple[str, str]:
    topics = list(dict.fromkeys(filter(None, map(_topic, above))))
    nearest = topics[-2:]
    lead = " ".join(f"{clip(topic, _CONTEXT_TOKENS // len(nearest) - 1)}:" for topic in nearest)
    found = terms(" ".join([*topics, _topic(keywords)]))
    return lead and f"{lead} ", " ".join(dict.fromkeys(found))


def _topic(text: str) -> str:
    return _WHEN.sub("", plain_text(text[:_KEYWORD_CONTEXT_CHARS])).strip(" -–—:_")


def _without_blank_first_lines(text: str) -> str:
    indent = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, indent) + 1 :]
