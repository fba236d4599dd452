"""Render notes as HTML that holds nothing active."""

from __future__ import annotations

import html
import posixpath
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote, urlencode

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin

from memweave.core.records import EDITABLE
from memweave.markdown.dialects import is_editors_key, separate
from memweave.markdown.inline import without_comments, without_tags
from memweave.markdown.note import HEADING, Note, Part, structure_of
from memweave.markdown.wikilinks import name_key
from memweave.types import to_json

Env = dict[str, Any]

_OUTSIDE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_NOTE_LINK = re.compile(r"([^:?#\\]+\.(?:md|markdown|mdx))?(?:#(.*))?", re.IGNORECASE)
_WIKI_LINK = re.compile(
    r"(!?)\[\[([^\[\]|#\\\n]{0,200})(?:#([^\[\]|\\\n]{0,200}))?(?:\\?\|([^\[\]\n]{0,200}))?\]\]"
)
_ATTACHMENT = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|avif|bmp|pdf|mp[34]|m4a|wav|webm|mov)$", re.IGNORECASE)
_HIGHLIGHT = re.compile(r"==(\S(?:[^=\n]{0,500}\S)?)==")
_LONGEST_FORMATTED = 50_000

Row = dict[str, Any]

_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_NUMBER = re.compile(r"(\d+)[.)]\s*$")
_CALLOUT = re.compile(r"\[!([\w-]{1,30})\][+-]? *(.*)")
_QUOTED = re.compile(r"^[ \t>]*")
_DEEPEST = 12


def to_html(text: str, path: str, references: Env | None = None) -> str:
    """Raw HTML is shown as text, and an image as its description. `references` are from `references_in`."""
    return _rendered(text, {"path": path, "references": dict(references or {})})


def snippet_html(text: str, cut: Callable[[str], list[str]]) -> str:
    """Render a hit, which is itself a link. `cut` splits a text so that every second piece is a match."""
    if text.lstrip().startswith("|") and "\n" not in text:  # a row of a table
        text = " · ".join(cell.strip() for cell in re.split(r"(?<!\\)\|", text.strip(" |")))
    return _rendered(text, {"cut": cut})


def references_in(lines: Sequence[str]) -> Env:
    """The targets of a note's reference links, which any of its blocks may use."""
    env: Env = {}
    _MARKDOWN.parse("\n\n".join(line.strip()[:2000] for line in lines if "]:" in line[:200]), env)
    return dict(env.get("references", {}))


def _rendered(text: str, env: Env) -> str:
    if len(text) > _LONGEST_FORMATTED:
        return f"<pre>{html.escape(text[:_LONGEST_FORMATTED])}…</pre>"
    return str(_MARKDOWN.render(text, env))


def _opening(env: Env, **parameters: str | None) -> str:
    if "cut" in env:
        return "<a>"
    given = urlencode({name: value for name, value in parameters.items() if value}, quote_via=quote)
    return f'<a href="#/file?{html.escape(given)}">'


def _words(text: str, env: Env) -> str:
    pieces = env["cut"](text) if "cut" in env else [text]
    return "".join(
        f"<mark>{html.escape(p)}</mark>" if n % 2 else html.escape(p) for n, p in enumerate(pieces)
    )


def _read_wiki_link(state: StateInline, silent: bool) -> bool:
    found = _WIKI_LINK.match(state.src, state.pos, state.posMax)
    if not found or not (found[2].strip() or found[3]):
        return False
    if not silent:
        state.push("wiki_link", "", 0).meta = {"parts": found.groups()}
    state.pos = found.end()
    return True


def _wiki_link(token: Token, env: Env) -> str:
    is_embed, name, place, label = token.meta["parts"]
    if _ATTACHMENT.search(name):
        return f'<span class="image">attachment: {_words(name, env)}</span>'
    shown = label or " › ".join(filter(None, [name, place]))
    link = f"{_opening(env, path=env.get('path'), link=name.strip(), at=place)}{_words(shown, env)}</a>"
    return f'<span class="embed">{link}</span>' if is_embed else link


def _link(token: Token, env: Env) -> str:
    target = str(token.attrGet("href"))
    if _OUTSIDE.match(target) and "cut" not in env:
        return f'<a href="{html.escape(target)}" target="_blank" rel="noopener noreferrer">'
    if "cut" in env or not target or not (found := _NOTE_LINK.fullmatch(target)):
        return "<a>"
    # Obsidian writes a link by the file's name alone, or from the top of the vault.
    name = posixpath.normpath(unquote(found[1])) if found[1] else None
    return _opening(env, path=env["path"], link=name, at=unquote(found[2] or ""))


def _footnote(token: Token, env: Env) -> str:
    label = token.meta["label"]
    return f"<sup>{_opening(env, path=env.get('path'), at=f'[^{label}]')}{html.escape(label)}</a></sup>"


def _text(token: Token, env: Env) -> str:
    pieces = (_words(piece, env) for piece in _HIGHLIGHT.split(token.content))
    return "".join(f'<span class="highlight">{p}</span>' if n % 2 else p for n, p in enumerate(pieces))


def _as_rule(render: Callable[[Token, Env], str]) -> Callable[..., str]:
    return lambda _, tokens, number, options, env: render(tokens[number], env)


_RULES: dict[str, Callable[[Token, Env], str]] = {
    "link_open": _link,
    "wiki_link": _wiki_link,
    "text": _text,
    "code_inline": lambda token, env: f"<code>{_words(token.content, env)}</code>",
    "image": lambda token, env: (
        f'<span class="image">image: {html.escape(token.content or "not loaded")}</span>'
    ),
    "footnote_ref": _footnote,
    "footnote_reference_open": lambda token, env: (
        f'<div class="footnote"><sup>{html.escape(token.meta["label"])}</sup>'
    ),
    "footnote_reference_close": lambda token, env: "</div>",
    # Without their inline style, which the page's security policy forbids.
    "th_open": lambda token, env: "<th>",
    "td_open": lambda token, env: "<td>",
}
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True, "linkify": True})
assert _MARKDOWN.linkify
_MARKDOWN.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # or README.md would be an address
_MARKDOWN.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
_MARKDOWN.inline.ruler.before("link", "wiki_link", _read_wiki_link)
for _name, _render in _RULES.items():
    _MARKDOWN.add_render_rule(_name, _as_rule(_render))


def rows(note: Note, parts: list[Part]) -> list[Row]:
    """The rows of `parts`, with the headings and rules that stand directly above each, or end the note."""
    references, wanted = references_in(note.lines), {part.block.start for part in parts}
    body = [part for part in note.parts if part.block.kind != "heading"]
    numbers, quotes = dict(_numbers(body)), dict(_quotes(note, body))
    shown: list[Row] = []
    above: list[Row] = []
    is_wanted = not body
    for part in sorted([*body, *structure_of(note)], key=lambda part: part.block.start):
        start = part.block.start
        if part.block.kind == "heading":
            above += _structure(note, part)
            continue
        if is_wanted := start in wanted:
            row = _row(note, part, references) | {"number": numbers.get(start)}
            shown += [*above, row | {"quotes": quotes.get(start, [])}]
        above = []
    return [row for row in shown + above * is_wanted if row["html"].strip()]


def properties(note: Note) -> list[Row]:
    found = []
    for key, start, end in note.front.spans:
        written = "\n".join(note.lines[start:end]).partition(":")[2].lstrip(":")
        value = ", ".join(note.front.values.get(key, ())) or " ".join(written.split())
        found.append(
            {"key": key.rstrip(":"), "html": to_html(value, note.path), "first": start + 1, "last": end}
        )
    return found


def line_of(note: Note, place: str) -> int | None:
    """The line that a link's fragment names: a heading, a ^block or a [^footnote]."""
    if place.startswith("[^"):
        return next(
            (n for n, line in enumerate(note.lines, 1) if line.lstrip().startswith(f"{place}:")), None
        )
    if place.startswith("^"):
        at = next((n for n, part in enumerate(note.parts) if place in part.block.editor.trailer), None)
        # An id on a line of its own names the block above it.
        return (
            None
            if at is None
            else note.parts[at - (at > 0 and not note.parts[at].entry.text)].block.start + 1
        )
    wanted = _slug(place.rpartition("#")[2])
    headings = (part for part in structure_of(note) if part.memory.type == HEADING)
    return next((part.block.start + 1 for part in headings if _slug(_typed(part)) == wanted), None)


def _slug(heading: str) -> str:
    return name_key(re.sub(r"[^\w]", "", heading))


def _typed(part: Part) -> str:
    return separate("", without_comments(part.block.text), is_item=False)[0]


def _structure(note: Note, part: Part) -> Iterator[Row]:
    place = {"id": part.memory.id, "first": part.block.start + 1, "last": part.block.end, "depth": 0}
    if part.memory.type == HEADING:
        yield place | {"kind": "heading", "html": to_html(_typed(part), note.path)}
    elif _RULE.fullmatch(part.block.text):
        yield place | {"kind": "rule", "html": "<hr>"}


def _row(note: Note, part: Part, references: Env) -> Row:
    block, entry = part.block, part.entry
    text = entry.text if part.kind or not entry.text else textwrap.dedent(block.text)
    text = block.text if block.kind == "code" and not block.text.lstrip().startswith(("```", "~~~")) else text
    if callout := _CALLOUT.match(text) if ">" in entry.bullet else None:
        text = f"**{callout[2].strip() or callout[1].title()}**{text[callout.end() :]}"
    is_only_tags = part.kind == "prose" and "<img" not in text and not without_tags(text).strip()
    own = (line.strip() for line in block.editor.properties)
    return {
        "id": part.memory.id,
        "kind": block.kind,
        "first": block.start + 1,
        "last": block.end,
        "depth": _depth(note, part),
        "html": "" if is_only_tags else to_html(text, note.path, references),
        "properties": [line for line in own if "::" in line and not is_editors_key(line.partition(":")[0])],
        "memory": to_json(part.memory) if part.kind else None,
        "editable": part.counts and part.kind in EDITABLE,
        "hidden": part.hidden,
    }


def _numbers(parts: list[Part]) -> Iterator[tuple[int, int]]:
    """Count each numbered list on from its first number, as an editor does."""
    last: dict[int | None, tuple[tuple[str, ...], int]] = {}
    for part in parts:
        block = part.block
        headings, before = last.pop(block.parent, ((), -1))
        if block.kind == "item" and (found := _NUMBER.search(part.entry.bullet)):
            number = before + 1 if before >= 0 and headings == block.headings else int(found[1])
            last[block.parent] = block.headings, number
            yield block.start, number


def _quotes(note: Note, parts: list[Part]) -> Iterator[tuple[int, list[Row]]]:
    """For each part the quotes that it stands in, the outermost first, and whether each begins with it."""
    kinds: list[str] = []
    end = 0
    for part in parts:
        between = [_QUOTED.findall(line)[0].count(">") for line in note.lines[end : part.block.start]]
        depth, end = part.entry.bullet.count(">") if part.kind else 0, part.block.end
        is_callout = depth > 0 and bool(_CALLOUT.match(part.entry.text))
        kept = min([depth - is_callout, len(kinds), *between])
        kinds = kinds[:kept] + ["quote"] * (depth - is_callout - kept) + ["callout"] * is_callout
        yield part.block.start, [{"kind": k, "opens": n >= kept} for n, k in enumerate(kinds[:_DEEPEST])]


def _depth(note: Note, part: Part) -> int:
    depth = 0
    while part.block.parent is not None and depth < _DEEPEST:
        part, depth = note.parts[part.block.parent], depth + 1
    return depth
