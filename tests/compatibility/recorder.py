"""Have a release index its stored workspace on both backends.

Run `python -m tests.compatibility.recorder 1_1 DIR`, where DIR is a checkout of that release.
"""

import gzip
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import apsw

from benchmarks.postgres_server import PostgresServer, binaries

HERE = Path(__file__).parent
NAMES = {"MEMWEAVE_WORKSPACE_ID": "release", "MEMWEAVE_POSTGRES_CHECKOUT": "release"}


def record(release, checkout):
    with tempfile.TemporaryDirectory() as folder, PostgresServer() as server:
        root = shutil.copytree(HERE / f"workspace_{release}", Path(folder, "workspace"))
        variables = os.environ | NAMES | {"PYTHONPATH": checkout, "MEMWEAVE_DATABASE_URL": server.url()}
        for backend in ("sqlite", "postgres"):
            command = [sys.executable, "-m", "memweave", "-w", root, "--backend", backend, "index"]
            subprocess.run(command, cwd=folder, env=variables, check=True)
        apsw.Connection(str(root / ".memweave/index.sqlite")).close()  # this empties the write-ahead log
        dump = subprocess.check_output([binaries() / "pg_dump", "--inserts", "--no-owner", server.url()])
        statements = re.sub(rb"(?m)^(\\|--|COMMENT ON|SET transaction_timeout).*\n", b"", dump)
        for kind, data in (("sqlite", (root / ".memweave/index.sqlite").read_bytes()), ("sql", statements)):
            (HERE / f"index_{release}.{kind}.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    record(*sys.argv[1:])
