"""The server's address, and messages about it that never hold its password."""

from __future__ import annotations

import os
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from memweave.exceptions import ConfigError, IndexUnavailableError, MemWeaveError

_EXAMPLE = "postgresql://user:password@host:5432/database"


class Address:
    def __init__(self, given: str | None) -> None:
        url = given or os.environ.get("MEMWEAVE_DATABASE_URL") or os.environ.get("DATABASE_URL")
        if not url:
            raise ConfigError(
                f"the postgres backend needs an address: set MEMWEAVE_DATABASE_URL to {_EXAMPLE}"
            )
        scheme, slashes, rest = url.strip().partition("://")
        self.url = f"{scheme.partition('+')[0]}://{rest}" if slashes else url  # drop SQLAlchemy's "+driver"
        credentials = rest.rpartition("@")[0]
        # libpq would take a piece of such a password for the host, and name it in its error.
        if ":" in credentials and ("@" in credentials or "/" in credentials) and "=" not in credentials:
            raise ConfigError("write @ as %40 and / as %2F in the password of MEMWEAVE_DATABASE_URL")
        try:
            parts = {name: str(value) for name, value in conninfo_to_dict(self.url).items()}
        except (psycopg.Error, ValueError):
            raise ConfigError(f"MEMWEAVE_DATABASE_URL is not an address such as {_EXAMPLE}") from None
        self._password = parts.get("password")
        user, port = (
            form.format(parts[key]) if key in parts else ""
            for key, form in (("user", "{}@"), ("port", ":{}"))
        )
        self.shown = f"postgresql://{user}{parts.get('host', '')}{port}/{parts.get('dbname', '')}"

    def quoted(self, error: Exception) -> str:
        said = " ".join(str(error).strip().partition("\n")[0].split())
        for form in (self._password, quote(self._password, safe="")) if self._password else ():
            said = said.replace(form, "***")
        return said

    def refusal(self, error: Exception) -> MemWeaveError:
        """Turn a failed connection into an error that says what to do."""
        said = self.quoted(error)
        if "password" in str(error) or "pg_hba" in said:
            return ConfigError(
                f"{self.shown} refused the login ({said}); check the user and password in "
                f"MEMWEAVE_DATABASE_URL"
            )
        if "does not exist" in said:
            return ConfigError(f"{self.shown}: {said}; create it, or correct MEMWEAVE_DATABASE_URL")
        return IndexUnavailableError(
            f"cannot reach {self.shown} ({said}); start the server, or correct MEMWEAVE_DATABASE_URL"
        )
