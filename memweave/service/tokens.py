"""Bearer tokens: the owner's, and those signed with it that act as one user."""

from __future__ import annotations

import base64
import contextlib
import hmac
import os
from typing import NamedTuple

from memweave.core.filters import checked_name
from memweave.exceptions import ConfigError

VARIABLE = "MEMWEAVE_API_TOKEN"


class Bearer(NamedTuple):
    user: str | None  # None for the owner


def owner_token() -> str:
    if not (token := os.environ.get(VARIABLE, "").strip()):
        raise ConfigError(
            f"set {VARIABLE} to a secret of your own, such as the output of `openssl rand -hex 32`"
        )
    if not (token.isascii() and token.isprintable()):
        raise ConfigError(f"{VARIABLE} must be printable ASCII, which an HTTP header can carry")
    return token


def user_token(owner: str, user: str) -> str:
    """NAME.SIGNATURE, both in base64url. The signature is the name's HMAC-SHA256 under the owner's token."""
    if (name := checked_name("user", user)) is None:
        raise ConfigError("a token needs a user")
    parts = name.encode(), hmac.digest(owner.encode(), name.encode(), "sha256")
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def bearer_of(owner: str, authorization: str) -> Bearer | None:
    """Who sent this Authorization header, or None if its token is not valid."""
    scheme, _, given = authorization.partition(" ")
    token = given.strip().encode() if scheme.lower() == "bearer" else b""
    if hmac.compare_digest(token, owner.encode()):
        return Bearer(None)
    with contextlib.suppress(ValueError):
        user = base64.urlsafe_b64decode(token.partition(b".")[0] + b"==").decode()
        if hmac.compare_digest(token, user_token(owner, user).encode()):
            return Bearer(checked_name("user", user))
    return None
