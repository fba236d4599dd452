"""A throw-away PostgreSQL from installed binaries, for the tests and the benchmarks."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import psycopg

PASSWORD = "s3cret-for-tests"
_HAS_PGVECTOR = """
    SELECT 1 FROM pg_available_extensions
    WHERE name = 'vector' AND string_to_array(default_version, '.')::int[] >= '{0, 8}'"""


def binaries() -> Path | None:
    """The folder named by POSTGRES_BIN, else that of the initdb on PATH."""
    found = shutil.which("initdb", path=os.environ.get("POSTGRES_BIN"))
    return Path(found).parent if found else None


class PostgresServer:
    def __init__(self, *settings: str, copy_of: PostgresServer | None = None) -> None:
        """With `copy_of`, a streaming replica of that server."""
        if (programs := binaries()) is None:
            raise RuntimeError("initdb is neither in the folder POSTGRES_BIN nor on PATH")
        self._programs, self._settings, self._primary = programs, settings, copy_of
        self._folder = Path(tempfile.mkdtemp(prefix="memweave-postgres-"))
        self._user: dict[str, Any] = {"cwd": self._folder}
        if os.geteuid() == 0:  # PostgreSQL will not run as root
            self._user["user"] = "nobody"
            shutil.chown(self._folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            undo.callback(shutil.rmtree, self._folder)
            self._create()
            self.start()
            undo.callback(self.kill)
            if not self.sql(_HAS_PGVECTOR):
                raise RuntimeError(f"the server in {self._programs} has no pgvector 0.8 or later")
            undo.pop_all()
        return self

    def _create(self) -> None:
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        create = [
            "initdb",
            "-U",
            "owner",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        if self._primary:
            create = ["pg_basebackup", "-d", self._primary.url(), "-R", "--checkpoint=fast", "--no-sync"]
        subprocess.run(
            [self._programs / create[0], *create[1:], "-D", "data"],
            check=True,
            stdout=subprocess.DEVNULL,
            **self._user,
        )

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self._folder)

    def url(self, database: str = "postgres", user: str = "owner", password: str = PASSWORD) -> str:
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement: str, database: str = "postgres") -> list[Any]:
        with psycopg.connect(self.url(database), autocommit=True) as db:
            cursor = db.execute(statement.encode())
            return cursor.fetchall() if cursor.description else []

    def dump(self) -> bytes:
        """The schema memweave with all of its rows, as pg_dump prints it."""
        return subprocess.check_output([self._programs / "pg_dump", "--schema=memweave", self.url()])

    def start(self) -> None:
        settings = (
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            *self._settings,
        )
        command = [self._programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._user)
        while self._process.poll() is None:
            with contextlib.suppress(psycopg.OperationalError):
                self.sql("SELECT 1")
                return
            time.sleep(0.05)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()}")

    def kill(self) -> None:
        """As a crash would: every process stops at once, and the next start replays the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
