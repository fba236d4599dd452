"""Find the lines of a failed command's output that state its error, and tell when two are the same error."""

from __future__ import annotations

import re

_MOST_LINES, _LINE_CHARS = 3, 200
_LEAST_WORDS = 2  # besides those of failure; "error: task failed" says only that something went wrong

_STATUS = re.compile(r"(?:exit (?:code|status):? -?\d+|process group \w+: \d+|</?\w+>)$", re.IGNORECASE)
_PLACE = re.compile(r"(?:\S+\.\w{1,8}(?::\d+){1,2}:?|\S+\(\d+,\d+\):|\d+:\d+)\s")
# Linters name their rule by a code, such as E501, or by a word at the end of the line.
_CODE = re.compile(r"(?:warning:? )?([A-Z]{1,4}\d{3,5})\b")
_RULE = re.compile(r"(?:\s[(\[]([a-z][\w/-]{2,40})[)\]]|\s\s(@?[a-z][\w/-]{2,60}))$")
_SHOUTED = re.compile(r"\b[A-Z][A-Z_]{5,40}\b")
_CHECK = re.compile(r"([\w-]{3,40}): ")  # one of several that a linter runs under its own name
_FAILURE = re.compile(
    r"error|exception|fatal|fail(?:ed|ure)?|denied|refused|rejected|invalid|unknown|unrecogni[sz]ed|unable|cannot"
    r"|can't|could ?n[o']t|not (?:found|allowed|permitted|supported|installed|set)|no such|no match|missing"
    r"|required|needed|timed out|lỗi|không thể|không tìm thấy|错误|錯誤|失败|失敗|无法|無法|找不到",
    re.IGNORECASE,
)
# What goes wrong in the code under work, and is mended there: tests, types and merges.
_OWN_WORK = re.compile(
    r"(?i:assert|\bexpect|\bwant\b|typecheck|\bconflicts?\b|could not apply|\d+ (?:failed|errors?)\b)"
    r"|^(?:Traceback|--- |=== |FAIL|PASS|panic|E\s|ok\s|hint:|[#$>?*●✕×✗]|\d{4}[-/]\d\d)"
    r"|^error\[E\d|\b(?:Syntax|Indentation|Name|Type|Reference|Attribute|Key|Index)Error\b"
)
_NAMED = re.compile(
    r"(?<!\w)(['\"`‘“]).*?['\"`’”](?!\w)|\S*(?:[\d_/\\=@]|\w\.\w)\S*|\b[a-z]+[A-Z]\w*|^\[.*?\]"
)
_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W\d\u4e00-\u9fff]{2,}")


def error_lines(output: str) -> list[str]:
    """One line for each of the first few errors that could come again, or else the one that says most."""
    lines = [line.strip().removeprefix("Output: ") for line in output.splitlines()]
    lines = [_shortened(line) for line in lines if line and not _STATUS.match(line)]
    traps: dict[str, str] = {}
    for line in lines:
        traps.setdefault(signature(line), line)
    traps.pop("", None)
    # A linter prints the code that it objects to, in which any word may stand.
    ruled = [line for line in traps.values() if rule_of(line)]
    telling = [*filter(_PLACE.match, lines), *filter(_FAILURE.search, lines), *lines]
    return (ruled or list(traps.values()))[:_MOST_LINES] or telling[:1]


def signature(line: str) -> str:
    """An error without its paths, names and numbers. It is empty for one that is no trap of the tools."""
    if rule := rule_of(line):
        check = _CHECK.match(message(line))
        return "" if _OWN_WORK.search(rule) else f"{rule} {check[1]}" if check and rule.islower() else rule
    if _PLACE.match(line) or _OWN_WORK.search(line) or not _FAILURE.search(line):
        return ""
    bare = without_names(line).lower()
    is_telling = len(_WORD.findall(_FAILURE.sub(" ", bare))) >= _LEAST_WORDS
    return " ".join(_WORD.findall(bare)) if is_telling else ""


def without_names(line: str) -> str:
    """Its message without what is quoted, paths, identifiers and numbers."""
    return _NAMED.sub(" ", message(line))


def rule_of(line: str) -> str:
    """The rule that a linter's finding names, or ""."""
    if code := _CODE.match(message(line)):
        return code[1]
    named = _RULE.search(line) if _PLACE.match(line) else None
    return named[1] or named[2] if named else ""


def codes_in(line: str) -> list[str]:
    """The words that name its error by themselves: a linter's rule, or a code such as EADDRINUSE."""
    if rule_of(line):
        return signature(line).split()[-1:]
    return [word for word in _SHOUTED.findall(line) if not _FAILURE.fullmatch(word)]


def message(line: str) -> str:
    """A line without the file and the position in front of it."""
    place = _PLACE.match(line)
    return line[place.end() :].lstrip() if place else line


def _shortened(line: str) -> str:
    """The end stays, since a rule's name stands there."""
    return line if len(line) <= _LINE_CHARS else f"{line[: _LINE_CHARS - 50]}… {line[-48:]}"
