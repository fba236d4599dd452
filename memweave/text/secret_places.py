"""Find the secrets that show by what stands before them: a name, a flag, a header or a phrase.

A pattern here matches only that lead. The value after it is read and judged in the same way for all. Every
repeat that can fail is bounded, so the time is linear in the text's length.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from memweave.text import secret_values as values
from memweave.text.secret_shapes import Found

_JUDGED_CHARS = 200
_QUOTED = (
    r"""(?P<quote>\\?["'`])(?P<value>(?![\s,)]).{0,4000}?)(?<!\\)(?P=quote)"""
    r"|[“「](?P<curly>[^”」\n]{1,200})[”」]"
)
# A bare value ends at a space, a quote or CJK text, and at a comma or semicolon that starts the next item.
_BARE = r"""[\s"'`\u2010-\u2027]|\\["'n]|</|[,;](?![^\s"'])|[,;][\w ]{1,30}[=:]|[^\x00-\u2dff]|\Z"""
_NEXT_PARAMETER = r"|[&#)]"

_PASSWORDS = ("password", "passwd", "passphrase", "passcode", "pwd", "secret")
_PASSWORD_NAMES = ("psk", "requirepass", "masterauth", "storepass", "keypass", "sshpass")
_SECRET_KEYS = ("api", "access", "secret", "private", "account", "license", "signing", "encryption", "master")
_OPEN_KEYS = ("public", "pub", "publishable", "cache", "idempotency", "gpg", "host", "partition", "object")
_QUALIFIERS = ("prod", "production", "staging", "dev", "test", "old", "new", "base", "data", "value")


@dataclass(frozen=True, slots=True)
class _Value:
    text: str
    quoted: bool
    following: str  # the next few characters

    @property
    def ends_line(self) -> bool:
        return self.following.lstrip(" ")[:1] in ("", "\r", "\n", "#")


Judge = Callable[[re.Match[str], _Value], bool]


def _named(lead: re.Match[str], value: _Value, *, assigned: bool) -> bool:
    """Judge a value by its name. If it is `assigned`, the syntax proves that it is a value and not prose."""
    name, text = lead["name"], value.text
    words = [word for word in values.words_of(name) if not word.isdigit()]
    while len(words) > 1 and words[-1] in _QUALIFIERS:
        words.pop()
    joined, last = "".join(words), "".join(words[-1:])
    is_code = not value.quoted and not name.isupper() and re.fullmatch(r"[A-Za-z_.]+", text)
    if is_code and values.words_of(text)[-1:] == [last]:  # it passes on a variable of the same name
        return False
    if (
        joined.endswith((*_PASSWORDS, *(f"{kind}key" for kind in _SECRET_KEYS)))
        or last in _PASSWORD_NAMES
        or (last in ("pass", "pw") and len(words) > 1 and name.isupper())
        or not name.isascii()
    ):
        return _given(lead, value) if assigned or value.quoted else values.is_no_word(text)
    if last in ("pass", "pw", "credential", "credentials"):
        return values.is_mixed(text)
    if joined.endswith("token"):
        is_certain = assigned or value.quoted or (len(words) > 1 and "idempotency" not in words)
        return values.is_token(text) and (is_certain or not values.is_identifier(text))
    if _in_query(lead):
        is_likely = last in ("key", "sig", "signature", "auth")
    elif last == "key":  # in code and data, most keys are those of tables
        is_likely = len(words) > 1 and (name.isupper() or name[0].isupper() or "client" in words)
    else:
        is_likely = last == "auth"
    return (
        is_likely and not set(words) & set(_OPEN_KEYS) and values.is_literal(text) and values.is_random(text)
    )


def _setting(lead: re.Match[str], value: _Value) -> bool:
    if lead["sign"] not in (":", "："):
        return _named(lead, value, assigned=lead["sign"] != "==")
    # YAML, unlike a note's "Password: see the vault", is indented or has an identifier, and one value.
    name, before = lead["name"], lead.string[max(0, lead.start() - 2) : lead.start()]
    is_yaml = value.ends_line and (before == "  " or len(re.findall(r"_|[a-z][A-Z]", name)) > 0)
    return _named(lead, value, assigned=is_yaml and not name.endswith("Secret"))  # Kubernetes names these


def _flag(lead: re.Match[str], value: _Value) -> bool:
    is_command = value.ends_line or value.following.startswith((" -", " \\"))
    return "=" not in value.text.rstrip("=") and _named(lead, value, assigned=is_command)


def _field(lead: re.Match[str], value: _Value) -> bool:
    return _named(lead, value, assigned=True)


def _argument(lead: re.Match[str], value: _Value) -> bool:
    return value.quoted and _named(lead, value, assigned=True)


def _said(lead: re.Match[str], value: _Value) -> bool:
    return _named(lead, value, assigned="=" in lead[0])


def _renewed(lead: re.Match[str], value: _Value) -> bool:
    """Other words stand between the name and the value, so it may be about something else."""
    is_hash = values.is_identifier(value.text) and re.search(r"(?i)commit|hash|\bsha|\bid\b", lead[0])
    if is_hash or not _is_odd(value.text):
        return False
    return _named(lead, value, assigned=True) if lead["name"] else values.is_random(value.text)


def _before_name(lead: re.Match[str], value: _Value) -> bool:
    return (value.quoted or _is_odd(value.text)) and _named(lead, value, assigned=False)


def _on_next_line(lead: re.Match[str], value: _Value) -> bool:
    stands_alone = value.ends_line or value.following.startswith((".", " (", "。", "（"))
    return stands_alone and _is_odd(value.text) and _named(lead, value, assigned=False)


def _of_login(lead: re.Match[str], value: _Value) -> bool:
    if re.fullmatch(r"\d{1,5}(?:[:./-].*)?|.*::.*", value.text):  # a line, a port, a time or an ARN
        return False
    is_stated = lead["is"] and lead[0].endswith(":")
    return _given(lead, value) if is_stated else _is_odd(value.text)


def _is_odd(text: str) -> bool:
    """Whether it is no word, version, or name in code that is made of words."""
    is_version = re.fullmatch(r"[A-Za-z-]*\d+(?:\.\d+)+(?:-\w+)?", text)
    return values.is_no_word(text) and not is_version and bool(re.search(r"[\d!#$%&*@^]", text))


def _card_code(lead: re.Match[str], value: _Value) -> bool:
    return bool(re.fullmatch(r"\d{3,4}", value.text))


def _given(lead: re.Match[str], value: _Value) -> bool:
    return len(value.text) >= 4 and values.is_literal(value.text)


def _quoted(lead: re.Match[str], value: _Value) -> bool:
    return value.quoted and _given(lead, value)


def _mixed(lead: re.Match[str], value: _Value) -> bool:
    return values.is_mixed(value.text)


def _token(lead: re.Match[str], value: _Value) -> bool:
    return values.is_token(value.text)


_NAME = r"(?P<name>[\w.-]{1,80}+)"
_NAME_CUES = "pass pw secret key token psk auth sig credential"
_SPOKEN = (
    r"(?P<name>pass(?:word|wd|phrase|code)|pwd|\bpw|secret|token"
    r"|(?:api|access|secret|private|account|license)[ _-]?key"
    r"|mật khẩu|khóa bí mật|密码|密碼|密钥|密鑰|口令|令牌)"
)
_SPOKEN_CUES = "pass pw secret key token mật 密 令"
_WHOSE = (
    r"(?:(?:(?: \w{1,20})? (?:cho|của|cua)| for| of| on)(?: [\w.'-]{1,30}){1,4}?"
    r"| wi-?fi| mới)?"
)
_OWNED = r"(?:the|my|our|your|his|her|their|its|an?)(?: [\w-]{1,20}){0,2}?"
_ANEW = (
    r"(?:(?:new|current|fresh|right|correct) (?:one|value)(?: is|'s|:)|(?:it is|it's) now|now it(?: is|'s)"
    r"|(?:changed|reset|set|rotated|updated) it to|here(?: it is|'s the new one)|use this one(?: instead)?"
    r"|(?:cái|mã) mới(?: là|:)|đổi (?:thành|sang)|giờ là|新的(?:是|为|為|：)|[改换換][成为為]了?|现在是)"
)
_LOGIN = (
    r"(?:\bcred(?:ential)?s?\b|\blog ?in\b|\bsign in\b|\buser(?:name)? ?(?:/|:|and) ?pass(?:word)?\b"
    r"|tài khoản|đăng nhập|[账帐賬帳][号號户戶](?:和?密[码碼])?|凭[据证]|登[录錄]信息)"
)
_SAME_COMMAND = r"\b(?:[^\n|;]|\\\n){0,300}?\s"

# Each has a kind, a lead, a judge and cues. A lead is compiled only once a text holds one of its cues.
_PLACES: tuple[tuple[str, str, Judge, str], ...] = (
    (
        "token",
        r"""(?i)\bauthorization\\?["']?\]?[ \t]{0,9}[:=][ \t]{0,9}(?:\\?["'])?(?:[a-z-]{3,20} )?|\bbearer """,
        _token,
        "authorization bearer",
    ),
    ("password", r"""(?i)\bauthorization: basic (?=[a-z0-9+/]{6,200}=)""", _given, "authorization"),
    (
        "token",
        r"(?i)\bcookie: [^\n]{0,500}?(?:sess|sid|auth)[\w.-]{0,40}+=",
        _token,
        "cookie",
    ),
    # name=value, name: value and their kin in JSON, PHP, Go, typed declarations and Markdown
    (
        "secret",
        rf"""(?a)(?<![\w.-]){_NAME}(?:\\?["'`]\]?|\*\*|: [A-Za-z]{{1,20}}(?= = ))?[ \t]{{0,40}}"""
        r"(?P<sign>==|=>|:=|[=:：])(?:\*\*(?= ))?[ \t]{0,40}",
        _setting,
        _NAME_CUES,
    ),
    (
        "secret",
        rf"(?a)(?<![\w-])(?:-|ENV |config(?:ure)? set (?:\S{{1,80}}:)?|setx? |setenv ){_NAME} {{1,9}}",
        _flag,
        _NAME_CUES,
    ),
    ("secret", r"(?m)^[ \t]{0,9}(?P<name>requirepass|masterauth) ", _field, "requirepass masterauth"),
    # XML elements, and a name and its value as two fields of XML, YAML or JSON
    ("secret", rf"(?a)<{_NAME}>(?=[^<\n]{{1,200}}</)", _field, _NAME_CUES),
    (
        "secret",
        rf"""(?ai)\b(?:name|key)"?[=:] ?["']?{_NAME}["']?,?\s{{1,40}}"?value"?[=:] ?""",
        _field,
        "value",
    ),
    ("secret", rf"""(?a)(?:define|[sS]et\w{{0,12}}|put)\(["']{_NAME}["'], ?""", _argument, _NAME_CUES),
    ("password", r"""(?:auth ?= ?|Auth)\(["'][^"'\n]{1,80}["'], ?""", _quoted, "auth"),
    (
        "password",
        r"\b(?:PASSWORD|(?i:identified (?:with \w{1,40} )?by|with password)) ",
        _quoted,
        "password identified",
    ),
    # Commands whose password follows a flag that means something else elsewhere
    (
        "password",
        rf"""\bcurl{_SAME_COMMAND}(?:-[a-zA-Z]{{0,4}}[uU]|--(?:proxy-)?user)[ =]?["']?[^\s:"']{{0,80}}:""",
        _given,
        "curl",
    ),
    ("password", rf"\b(?:mysql|mariadb)\w{{0,9}}{_SAME_COMMAND}-p", _given, "mysql mariadb"),
    (
        "password",
        rf"\b(?:(?:docker|podman|az|oc|registry) login|mongo(?:sh|dump|restore)?|twine){_SAME_COMMAND}-p "
        rf"|\bsshpass -p ?|\b(?:redis|valkey)-cli{_SAME_COMMAND}-a |\b(?:sqlcmd|(?:un)?zip){_SAME_COMMAND}-P "
        rf"|\bldap[a-z]{{3,6}}{_SAME_COMMAND}-w |\s-pass(?:in|out|word)? pass:"
        r"|\becho (?:-n )?(?=\S{1,200} ?\|[^\n|]{0,200}(?:--password-stdin|sudo -S))",
        _given,
        "login mongo twine pass -cli sqlcmd zip ldap sudo",
    ),
    (
        "password",
        rf"\bhtpasswd -[a-zA-Z]{{0,4}}b[a-zA-Z]{{0,4}} \S{{1,200}} \S{{1,80}} |\bsqlplus \w{{1,80}}/"
        rf"""|\b(?:smbclient|lftp){_SAME_COMMAND}-[uU] ["']?[^\s%,]{{1,80}}[%,]"""
        r"|\bhttps? (?:-a|--auth) [^\s:]{1,80}:"
        r"""|\becho ["']?\w{1,40}:(?=\S{1,200} ?\|[^\n|]{0,20}chpasswd)"""
        r"|\bConvertTo-SecureString (?:-String )?(?=[^\n]{1,200}-AsPlainText)",
        _given,
        "passwd sqlplus smbclient lftp -a -securestring",
    ),
    # Sentences in English, Vietnamese and Chinese
    (
        "secret",
        rf"""(?i){_SPOKEN}["'`*]{{0,2}}{_WHOSE}"""
        r"(?: (?:is|was|là)(?: now)?[: ]| ?[是为為][:：]?|'s | ?[:：=](?![=>])(?:\*\*)?)[ \t]{0,9}",
        _said,
        _SPOKEN_CUES,
    ),
    (
        "secret",
        rf"(?i)(?:pass(?:word|phrase|code)|mật khẩu|mat khau){_WHOSE}(?::| to| thành| la)? "
        r"|密[码碼](?:[修更]?[改设設]置?[成为為]了?)? ?",
        _mixed,
        "pass khẩu khau 密",
    ),
    # "The token expired, the new one is …"
    (
        "secret",
        rf"(?i)(?:{_SPOKEN}|\bkey(?= (?:\w{{2,4}} )?(?:expired|leaked|revoked|rotated)))"
        rf"(?: (?:\w{{2,4}} ){{0,2}}(?:changed|reset|set) to|(?![a-z])(?s:.){{1,80}}?{_ANEW})[:： ]{{0,3}}",
        _renewed,
        _SPOKEN_CUES,
    ),
    # "Use … as the password", but not "as the password hash"
    (
        "secret",
        r"(?i)(?<![!-~])(?=[!-~]{6,200}+ ?"
        rf"(?:(?:as|is|for)(?: {_OWNED})? |(?:làm|là) |(?:作为|作為|作|当作?|做|是)\w{{0,6}}?){_SPOKEN}"
        r"(?:(?<=khẩu)|(?! (?!(?:for|to|on|in|of|and|when|if|cho|mới|của|nhé)\b)[a-z]|[a-z_-])))",
        _before_name,
        _SPOKEN_CUES,
    ),
    # A name that ends its line, and a value that has the next one to itself, perhaps in a code block
    (
        "secret",
        rf"""(?i){_SPOKEN}["'`*]{{0,2}}{_WHOSE}(?: is:?| là:?|是[:：]?| ?[:：])\*{{0,2}}"""
        r"[ \t]{0,9}[\r\n]\s{0,40}(?:```\w{0,9}\s{1,40}|[>*-] )?",
        _on_next_line,
        _SPOKEN_CUES,
    ),
    # "The creds are admin:…"
    (
        "password",
        rf"(?i){_LOGIN}{_WHOSE}(?:(?P<is> (?:are|is|là)|[是为為:：])| with| as| bằng)?[:：]?\*{{0,2}}"
        r"""\s{0,9}[`"']?(?a:[\w.@-]{1,60}+)(?::(?!/)|`? / |/(?=[^\s/.:]{6,60}+(?![/:]|\.\w)))""",
        _of_login,
        "cred log sign user khoản nhập 账 帐 賬 帳 凭 登",
    ),
    ("card number", r"(?i)(?:\bcv[vc]2?|安全码)(?: is| là|是| ?[:：=])? ?", _card_code, "cvv cvc 安全码"),
)


def by_place(text: str) -> Iterator[Found]:
    lowered = text.lower()
    for kind, pattern, judge, cues in _PLACES:
        if any(cue in lowered for cue in cues.split()):
            done = 0
            for lead in re.finditer(pattern, text):
                if lead.end() >= done and (span := _secret_after(lead, judge)):
                    yield *span, kind
                    done = span[1]


def _secret_after(lead: re.Match[str], judge: Judge) -> tuple[int, int] | None:
    text, start = lead.string, lead.end()
    if quoted := re.compile(_QUOTED).match(text, start):
        start, end = quoted.span("value" if quoted["quote"] else "curly")
        is_code = quoted["quote"] == "`"  # backticks mark names as often as values
        value = _Value(text[start:end][:_JUDGED_CHARS], not is_code, "")
        return (start, end) if judge(lead, value) else None
    start += text.startswith(('"', "'", "`"), start)  # one that is never closed
    limit = re.compile(_BARE + _NEXT_PARAMETER if _in_query(lead) else _BARE)

    def end_before(most: int) -> int:
        found = limit.search(text, start, most)
        return start + len(text[start : found.start() if found else start].rstrip(".):"))

    end = end_before(start + _JUDGED_CHARS)
    is_secret = end > start and judge(lead, _Value(text[start:end], False, text[end : end + 9]))
    return (start, end_before(len(text))) if is_secret else None


def _in_query(lead: re.Match[str]) -> bool:
    return lead.string[lead.start() - 1 : lead.start()] in ("?", "&")
