"""Judge whether a value is a secret, or only refers to one or describes one.

The less a value's surroundings prove, the stricter the test that it gets. From lenient to strict, they are
`is_literal`, `is_no_word`, `is_mixed`, `is_random` and `is_generated`.
"""

from __future__ import annotations

import re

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
