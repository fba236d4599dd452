"""Render Markdown as HTML that cannot run a script or load anything."""

from __future__ import annotations

import html
import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote, unquote, urlencode

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin

Env = dict[str, Any]

_OUTSIDE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_NOTE_LINK = re.compile(r"([^:?#\\]+\.(?:md|markdown|mdx))?(?:#(.*))?", re.IGNORECASE)
_WIKI_LINK = re.compile(
    r"(!?)\[\[([^\[\]|#\\\n]{0,200})(?:#([^\[\]|\\\n]{0,200}))?(?:\\?\|([^\[\]\n]{0,200}))?\]\]"
)
_ATTACHMENT = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|avif|bmp|pdf|mp[34]|m4a|wav|webm|mov)$", re.IGNORECASE)
_HIGHLIGHT = re.compile(r"==(\S(?:[^=\n]{0,500}\S)?)==")
_LONGEST_FORMATTED = 50_000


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
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True})
_MARKDOWN.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
_MARKDOWN.inline.ruler.before("link", "wiki_link", _read_wiki_link)
for _name, _render in _RULES.items():
    _MARKDOWN.add_render_rule(_name, _as_rule(_render))
