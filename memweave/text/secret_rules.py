"""The rules that find secrets: by a known format, by a random look, or by the words around a value."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

# These are compiled on first use, through the cache of `re`.
_REFERENCE = r"""(?x)
    \$(?:[{(]|env:|[A-Z_][A-Z0-9_]*$|[A-Za-z_][A-Za-z_.]*\d?$) | %\w+%$ | %[({s]   # a variable
  | <[^>]*> | <[A-Za-z_-]+$ | \{\{ | \{[A-Za-z_.]*(?:\}|\[|$) | \[\[ | \[[A-Za-z _-]+(?:\]|$)   # a slot
  | .*\[REDACTED | [A-Z]+(?:_[A-Z]+)+$ | (?i:(?:your|insert|replace)[-_ ])   # a placeholder
  | .{0,12}(?:[*•]{4}|[xX]{5}|\.\.\.|…)   # masked or shortened
  | [A-Za-z_.]+[(\[](?![A-Za-z]*\d) | (?:self|this|os|env|process|settings|config|args|var)\.[A-Za-z_]  # code
  | [a-z]+:// | --?[a-z-]+$ | ![A-Za-z]+$   # an address, the next flag, a YAML tag
"""
_PATH = (
    r"(?:~|\.{0,2})/[\w./-]*|[A-Z]:\\.*|[a-z_.-]+(?:/[a-z_.-]+)+|[\w./-]+\.(?:pem|key|txt|json|env|p12|ya?ml)"
)
_STAND_INS = frozenset(
    """argument await boolean empty false flag hidden none null option optional pass passwd password redacted
    required secret string token true undefined unknown unset""".split()  # noqa: SIM905
)
# Algorithms, formats and products, which sentences about passwords are full of.
_TERM = (
    r"(?i:sha\d*|md[45]|hmac|rsa\d*|aes\d*|3des|gcm|cbc|chacha20|poly1305|(?:ed|x|curve)25519|ecdsa|secp\d+[kr]1"
    r"|pkcs\d*|pbkdf2|argon2(?:id|i|d)?|[bs]crypt|blake[23][bs]?|base(?:32|58|64)(?:url)?|utf\d*|[hrep]s(?:256|384|512)"
    r"|oauth2?|x509|fido2|2fa|uuid\w{0,2}|jwt|bits?|1password|keepass(?:xc)?|lastpass|k8s)"
)
_PIECE = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
_SPEAKABLE = r"(?=.*[a-z]{2})(?=.{3})(?i:(?=.*[aeiouy])(?!.*[^aeiouy]{4}))"
_UUID = r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_RANDOM_CHARS = 16
_ONE_CASE_CHARS = 32  # shorter strings in one case are mostly ids: ULIDs, CUIDs and tracking numbers
_ID_LABEL = r"""(?x)
    (?: \b(?: (?:[usp]|uu|gu)?ids? | identifier | cursor | nonce | etag
            | hash | sha\s?\d*(?:sum)? | md5 | h1 | checksum | integrity | digest | commit | revision
            | fingerprint | signature | base64 | ssh\s\w+ | nistp\d+
            | (?:public|pub|cache|idempotency|meta)\s?key
            | user | agent | author | ns | namespace | origin | session | conversation | request | trace
            | order | invoice | ticket | tracking | serial | imei | phone | wallet
            | đơn(?:\shàng)? | điện\sthoại | mã\ssố )
      | [单單编編][号號] | 订单 | 电话 | 哈希值? | 公钥 | (?<=[^\x00-\u2dff])id )
    (?: \s?(?:is|was|number|no|là|số|是|为) )* \s?$
"""

Found = tuple[int, int, str]  # start, end and kind

_WORD_START = r"(?<![A-Za-z0-9])"
_SHAPES = (
    (
        "private key",
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:(?!-----BEGIN)[\s\S]){0,20000}?-----END [A-Z0-9 ]{0,50}-----|(?:\s+[A-Za-z0-9+/=]{16,})*)",
    ),
    # A key's body, cut off from its first line.
    (
        "private key",
        r"(?<!\S)(?=\S{0,69}[g-z])(?:[A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?\s+){2,}[A-Za-z0-9+/=]{16,}",
    ),
    (
        "key",
        _WORD_START
        + r"(?:(?:AKIA|ASIA)[A-Z0-9]{16}|sk-(?=[\w-]{0,200}[A-Z0-9])[A-Za-z0-9_-]{20,}|AIza[A-Za-z0-9_-]{35}"
        r"|[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{20,}|(?:gsk_|xai-|pplx-|r8_)[A-Za-z0-9]{30,}"
        r"|SG\.[\w-]{16,60}\.[\w-]{16,}|AGE-SECRET-KEY-1[A-Z0-9]{50,}|GOCSPX-[\w-]{20,})",
    ),
    (
        "token",
        _WORD_START + r"(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{22,}|glpat-[A-Za-z0-9_-]{20,}"
        r"|(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}|(?:npm|hf|shpat|dop_v1)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}"
        r"|(?:ya29\.|hv[sb]\.|dckr_pat_)[\w-]{20,}|\d{8,10}:AA[\w-]{33}"
        r"|(?<![_-])eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)",
    ),
    ("token", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]{20,})"),
)

_REACH = 80  # characters, on either side of a value, in which a word can say what it is
_KEY_CHARS = 20  # a shorter string needs a second sign, such as a word for a secret near it

# A run of ASCII without spaces, quotes or brackets.
_RUN = r"[\w!#$%&*+./:=?@^~\\-]{10,}"
_KEY = r"[\w+./-]+={0,2}"
_NAME_BEFORE = r"(?:[\w.-]{1,80}[=:](?![=:]|$))*"
# An id's type or a folder in front, or a file's type or a last word behind, or any other path.
_IS_PART = (
    r"^\W*[A-Z]?[a-z]{3,}(?:[A-Z][a-z]{2,}+)*\d{0,3}[/_.-]"
    r"|\.[a-z0-9]{1,4}$|[/_.-][a-z]{4,}$|^(?=.*[.~])(?=.*/)|\\"
)
_KEY_PREFIX = r"(?i)^(?:[a-z]{2,12}[_-])?(?:key|api|apikey|tok|token|secret|pat|live)[_-]"
_SECRET_WORD = (
    r"(?i)pass(?:word|wd|phrase|code)|secret|credential"
    r"|\b(?:pass|pwd?|mk|creds?|log ?in|sign in|keys?|tokens?)\b"
    r"|mật khẩu|mat khau|khóa|khoá|đăng nhập|密[码碼钥鑰]|口令|令牌|登[录錄入]"
)

_CARD = (
    r"(?<![\w./#+-])(?<!\d )(?:\d{14,19}|(?:62\d\d|9704)(?:[ -]\d{4}){3}[ -]\d{3}\b"
    r"|\d{4}([ -])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{4}))"
)
_CARD_END = r"(?![\w-]|\.\w| \d{4}\b(?!/))"
# Visa, Mastercard, American Express, Diners, JCB, Discover, UnionPay and Napas
_ISSUED = r"(?:4\d|5[1-5]|2[2-7]|35|6[045])\d{14}|3[47]\d{13}|3[068]\d{12}|62\d{14,17}|9704\d{12}(?:\d{3})?"
_CARD_WORD = r"(?i)(?:\bcard|\bvisa|\bamex|mastercard|\bthẻ|卡)[^\d\n.。]{0,24}$"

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


def words_of(name: str) -> list[str]:
    """Split an identifier in any style, such as DB_PASS or dbPass, into lower-case words."""
    return [word.lower() for word in re.findall(_PIECE, name)]


def is_literal(value: str) -> bool:
    """Whether it is the thing itself, and not a variable, a placeholder, a path or code."""
    if value.lower() in _STAND_INS or re.match(_REFERENCE, value) or not any(map(str.isalnum, value)):
        return False
    return not re.fullmatch(_PATH, value) or is_random(value)


def is_no_word(value: str) -> bool:
    """Whether it cannot be part of a sentence, as "case-sensitive", "12-character" and "SHA-256" can."""
    if len(value) < 6 or not is_literal(value) or re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        return False
    if re.fullmatch(r"[\w.]{1,12}-(?:only|[a-z]{3,}(?:ed|ble|ant))", value):  # such as OpenID-compatible
        return False
    parts = re.split(r"[-_./#+]", value)
    others = [part for part in parts if not _is_word(part) and not re.fullmatch(_TERM, part)]
    if not all(map(str.isdigit, others)):
        return True
    measures = re.fullmatch(r"\d+\+?-[a-z-]+", value) or any(re.fullmatch(_TERM, part) for part in parts)
    return bool(others) and not measures


def is_mixed(value: str) -> bool:
    """Whether it has small letters and digits, as few things in a sentence do."""
    return bool(re.search(r"[a-z].*[a-z]", value) and re.search(r"\d", value)) and is_no_word(value)


def is_token(value: str) -> bool:
    """Parsers and language models have tokens too, but theirs are short or are words."""
    return len(value) >= 12 and is_no_word(value)


def is_random(value: str) -> bool:
    """Whether it looks generated: long, and often changing between capitals, small letters and digits."""
    runs = "".join(re.findall(r"[A-Za-z0-9]{8,}", value))
    return len(runs) >= _RANDOM_CHARS and len(re.findall(_PIECE, runs)) * 4 >= len(runs)


def is_generated(value: str) -> bool:
    """Whether it cannot be a hash, a date or a name in code, even a name like X509v3AuthorityKeyId."""
    runs = "".join(re.findall(r"[A-Za-z0-9!#$%&*@^]{8,}", value))
    small, capitals = (len(re.findall(letters, runs)) for letters in ("[a-z]", "[A-Z]"))
    is_varied = min(small, capitals) >= 2 or (len(runs) >= _ONE_CASE_CHARS and re.search(r"\d", runs))
    if not is_varied or 2 * len(runs) < len(value) or len(re.findall("[g-zG-Z]", runs)) * 5 < len(runs):
        return False
    pieces = re.findall(_PIECE, runs)
    words = "".join(piece for piece in pieces if re.match(_SPEAKABLE, piece))
    is_wordy = min(small, capitals) > 0 and 2 * len(words) > len(runs)
    if len(runs) < _RANDOM_CHARS:  # a short name, such as MyGPT2Model, has little room for words
        return not is_wordy and len(pieces) * 5 >= len(runs) * 2 and any(map(str.isdigit, runs))
    return not is_wordy and len(pieces) * 4 >= len(runs)


def is_strong(value: str) -> bool:
    """Whether it has all that rules for passwords ask for, and is no address or path."""
    has_all = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", r"\d", "[!#$%&*@^]"))
    return has_all and not re.search(r"[./\\]", value) and is_literal(value)


def labels_an_id(before: str) -> bool:
    """Whether a text ends by calling what follows an id, a hash or the like."""
    sentence = re.split(r"\n|(?<![Nn]o)\. |。", before)[-1]
    return bool(re.search(_ID_LABEL, re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", sentence).lower()))


def is_identifier(value: str) -> bool:
    """Whether it has the form of a commit's hash or a UUID."""
    return bool(re.fullmatch(rf"(?i:[0-9a-f]{{7,40}})|{_UUID}", value))


def _is_word(part: str) -> bool:
    return part.isalpha() and (part.isupper() or part[1:] == part[1:].lower())


_IN_ADDRESSES = (
    ("password", r"://[^\s:/@]{0,200}:(?!\d{1,5}/)(\S{1,200})@(?=[\w\[])", is_literal),
    ("password", r"(?<=\w):([^\s:]{1,200})@(?:tcp|unix)\(", is_literal),  # Go's MySQL driver
    ("token", r"://([\w-]{16,200})(?::x-oauth-basic|:)?@(?=\w)", is_random),
)


def by_shape(text: str) -> Iterator[Found]:
    for kind, pattern in _SHAPES:
        for found in re.finditer(pattern, text, re.ASCII):
            yield *found.span(found.lastgroup or 0), kind
    for kind, pattern, is_secret in _IN_ADDRESSES if "@" in text else ():
        for found in re.finditer(pattern, text, re.ASCII):
            if is_secret(found[1]):
                yield *found.span(1), kind


def by_look(text: str) -> Iterator[Found]:
    yield from _random_strings(text)
    yield from _cards(text)


def _random_strings(text: str) -> Iterator[Found]:
    for run in re.finditer(_RUN, text, re.ASCII):
        named = re.match(_NAME_BEFORE, run[0].lstrip("*"))
        assert named
        value = named.string[named.end() :].rstrip(".:?*")
        if not any(map(str.isdigit, value)) and len(value) < _KEY_CHARS:  # most runs are words
            continue
        generated, strong = is_generated(value), is_strong(value)
        if not (generated or strong) or "://" in run[0] or text.startswith("(", run.end()):
            continue
        start = run.end() - len(named.string) + named.end()
        end, before = start + len(value), text[max(0, start - _REACH) : start]
        is_part = re.search(_IS_PART, value) and not re.match(_KEY_PREFIX, value)
        if is_part or labels_an_id(before):
            continue
        is_near_word = re.search(_SECRET_WORD, f"{before} {text[end : end + _REACH]}")
        if len(value) >= _KEY_CHARS and re.fullmatch(_KEY, value):
            yield start, end, "key"
        elif (generated and strong) or (is_near_word and is_literal(value)):
            yield start, end, "secret"


def _cards(text: str) -> Iterator[Found]:
    for found in re.finditer(_CARD, text, re.ASCII):
        digits, before = re.sub(r"\D", "", found[0]), text[max(0, found.start() - _REACH) : found.start()]
        if not re.compile(_CARD_END, re.ASCII).match(text, found.end()):
            continue
        is_valid = bool(re.fullmatch(_ISSUED, digits)) and _passes_luhn(digits)
        is_named = re.search(_CARD_WORD, before) is not None
        # Two signs of three will do: a card's number may be mistyped, and one id in ten passes the check.
        if [is_valid, is_named, not labels_an_id(before)].count(True) >= 2:
            yield *found.span(), "card number"


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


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
    words = [word for word in words_of(name) if not word.isdigit()]
    while len(words) > 1 and words[-1] in _QUALIFIERS:
        words.pop()
    joined, last = "".join(words), "".join(words[-1:])
    is_code = not value.quoted and not name.isupper() and re.fullmatch(r"[A-Za-z_.]+", text)
    if is_code and words_of(text)[-1:] == [last]:  # it passes on a variable of the same name
        return False
    if (
        joined.endswith((*_PASSWORDS, *(f"{kind}key" for kind in _SECRET_KEYS)))
        or last in _PASSWORD_NAMES
        or (last in ("pass", "pw") and len(words) > 1 and name.isupper())
        or not name.isascii()
    ):
        return _given(lead, value) if assigned or value.quoted else is_no_word(text)
    if last in ("pass", "pw", "credential", "credentials"):
        return is_mixed(text)
    if joined.endswith("token"):
        is_certain = assigned or value.quoted or (len(words) > 1 and "idempotency" not in words)
        return is_token(text) and (is_certain or not is_identifier(text))
    if _in_query(lead):
        is_likely = last in ("key", "sig", "signature", "auth")
    elif last == "key":  # in code and data, most keys are those of tables
        is_likely = len(words) > 1 and (name.isupper() or name[0].isupper() or "client" in words)
    else:
        is_likely = last == "auth"
    return is_likely and not set(words) & set(_OPEN_KEYS) and is_literal(text) and is_random(text)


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
    is_hash = is_identifier(value.text) and re.search(r"(?i)commit|hash|\bsha|\bid\b", lead[0])
    if is_hash or not _is_odd(value.text):
        return False
    return _named(lead, value, assigned=True) if lead["name"] else is_random(value.text)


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
    return is_no_word(text) and not is_version and bool(re.search(r"[\d!#$%&*@^]", text))


def _card_code(lead: re.Match[str], value: _Value) -> bool:
    return bool(re.fullmatch(r"\d{3,4}", value.text))


def _given(lead: re.Match[str], value: _Value) -> bool:
    return len(value.text) >= 4 and is_literal(value.text)


def _quoted(lead: re.Match[str], value: _Value) -> bool:
    return value.quoted and _given(lead, value)


def _mixed(lead: re.Match[str], value: _Value) -> bool:
    return is_mixed(value.text)


def _token(lead: re.Match[str], value: _Value) -> bool:
    return is_token(value.text)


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
