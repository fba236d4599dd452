"""The YAML block at the top of a note."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from memweave.core.validation import MAX_FRONT_MATTER_CHARS
from memweave.markdown.dialects import PROPERTY

_KEY = re.compile(r"""["']?[^\s:#"'*>-][^:\n]{0,60}:""")
_SCOPE_KEY = re.compile(r"""\s*["']?(user|agent)["']?\s*[:：=]""", re.IGNORECASE)
_PAGE_KEYS = {"title": "title", "alias": "aliases", "tags": "tags"}
_MAX_NESTING = 20


@dataclass(frozen=True, slots=True)
class FrontMatter:
    """Front matter with all values kept as text, because YAML would turn `user: no` into False."""

    end: int = 0  # how many lines it takes up, with its fences
    values: dict[str, list[str]] = field(default_factory=dict)
    error: tuple[int, str] | None = None  # line and cause
    names_scope: bool = False  # a user or an agent, whether or not it can be read
    spans: tuple[tuple[str, int, int], ...] = ()  # each key, with its first line and its end

    def first(self, key: str) -> str | None:
        return next(iter(self.values.get(key, ())), None)


def read_front_matter(lines: Sequence[str]) -> FrontMatter:
    start = next((number for number, line in enumerate(lines) if line.strip()), 0)
    if not lines or lines[start].strip() != "---":
        return _page_properties(lines)
    fences = (n for n in range(start + 1, len(lines)) if lines[n].strip() in ("---", "..."))
    close = next(fences, None)
    inner = lines[start + 1 : close]
    first = next((line for line in inner if line.strip() and not line.startswith("#")), "")
    names_scope = any(map(_SCOPE_KEY.match, inner if close else itertools.takewhile(str.strip, inner)))
    if not _KEY.match(first.strip()) and not _SCOPE_KEY.match(first):
        return FrontMatter()  # a horizontal rule
    if close is None:
        return FrontMatter(error=(start + 1, "front matter is not closed by ---"), names_scope=names_scope)
    front = _parse("\n".join(inner), start, close + 1)
    if not front.error:
        names_scope = "user" in front.values or "agent" in front.values
    return replace(front, names_scope=names_scope)


def write_front_matter(values: Mapping[str, str | Sequence[str]]) -> list[str]:
    import yaml

    text = yaml.safe_dump(dict(values), allow_unicode=True, sort_keys=False, width=10**6)
    return ["---", *text.rstrip("\n").split("\n"), "---"]


def _parse(source: str, start: int, end: int) -> FrontMatter:
    import yaml

    if len(source) > MAX_FRONT_MATTER_CHARS:
        cause = f"front matter is longer than {MAX_FRONT_MATTER_CHARS:,} characters"
        return FrontMatter(end, error=(start + 1, cause))
    try:
        if _nesting(source) > _MAX_NESTING:
            raise yaml.YAMLError
        # The base loader builds only texts, lists and tables, and shares what an alias repeats.
        loader = yaml.BaseLoader(source)
        tree = loader.get_single_node()
        loaded = tree and loader.construct_document(tree)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        return FrontMatter(
            end, error=(start + 2 + (mark.line if mark else 0), "front matter is not valid YAML")
        )
    if tree is None or not isinstance(loaded, dict):
        return FrontMatter(end, error=(start + 2, "front matter is not valid YAML"))
    firsts = [start + 1 + source.count("\n", 0, key.start_mark.index) for key, _ in tree.value]
    keys = (key.value.strip().lower() for key, _ in tree.value)
    spans = tuple(zip(keys, firsts, [*firsts[1:], end - 1], strict=False))
    return FrontMatter(
        end, {key.strip().lower(): _texts(value) for key, value in loaded.items()}, spans=spans
    )


def _page_properties(lines: Sequence[str]) -> FrontMatter:
    """Logseq's front matter: a first paragraph of `key:: value` lines. They never set a scope or a date."""
    found = list(filter(None, itertools.takewhile(bool, map(PROPERTY.fullmatch, lines))))
    after = lines[len(found)] if len(found) < len(lines) else ""
    if (
        not found
        or any("<!" in line[0] for line in found)
        or not (after.startswith("-") or not after.strip())
    ):
        return FrontMatter()
    values = {
        name: _texts(re.sub(r"\[\[|\]\]", "", line["value"] or "").split("," if name != "title" else "\n"))
        for line in found
        if (name := _PAGE_KEYS.get(line["key"].lower()))
    }
    spans = tuple((_PAGE_KEYS.get(p["key"].lower(), f"{p['key']}::"), n, n + 1) for n, p in enumerate(found))
    return FrontMatter(len(found), values, spans=spans)


def _nesting(source: str) -> int:
    import yaml

    depth = 0
    for event in yaml.parse(source, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_NESTING:
            break
    return depth


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]
