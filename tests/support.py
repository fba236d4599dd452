"""What tests share: a folder of notes, ways to run `mem`, and a quick stand-in for the model."""

import datetime as dt
import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
import zlib
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner

from memweave.cli.commands import load
from memweave.embeddings import calibration
from memweave.indexer.change_tracker import SYNC_MARKER

REPOSITORY = Path(__file__).parent.parent
TODAY = dt.date(2026, 6, 17)  # a Wednesday
SOFTWARE_NOTES = (
    "We deploy on Tuesdays with a blue-green switch.",
    "The cache is Valkey, for timetables and seat maps.",
    "Logs are shipped to Loki and kept for a month.",
)


class Folder:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def note(self, path, *bullets):
        return self.write(path, "".join(f"- {bullet}\n" for bullet in bullets))

    def log(self, days_ago, *bullets):
        return self.note(f"memory/{TODAY - dt.timedelta(days_ago)}.md", *bullets)

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def snapshot(self):
        """Every file's bytes, less the index, git's own, and a watcher's passing marker."""
        found = (path for path in self.root.rglob("*") if not path.name.startswith(SYNC_MARKER))
        paths = (path.relative_to(self.root) for path in found if path.is_file())
        return {
            p.as_posix(): (self.root / p).read_bytes()
            for p in paths
            if p.parts[0] not in (".memweave", ".git")
        }

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True).stdout


class WordCounts:
    """An embedding provider that knows no meaning, only which words a text holds."""

    def __init__(self, salt=""):
        self.salt, self.embedded, self.was_calibrated = salt, [], False

    async def embed_query(self, text):
        return word_vector(text, self.salt)

    async def embed_batch(self, texts):
        if texts[0] in calibration.NOTES:  # whether this happens depends on the machine's cache
            self.was_calibrated = True
        else:
            self.embedded += texts
        return [word_vector(text, self.salt) for text in texts]


def word_vector(text, salt=""):
    vector = [0.0] * 128
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32((word + salt).encode()) % len(vector)] += 1
    return vector


def run_cli(*arguments, status=0, **options):
    result = CliRunner().invoke(
        load(), [str(argument) for argument in arguments], catch_exceptions=False, **options
    )
    assert result.exit_code == status, result.output
    result.json = lambda: json.loads(result.stdout)
    return result


def start_mem(*arguments, env=None, through=(), **options):
    command = [*through, sys.executable, "-m", "memweave", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, env=os.environ | (env or {}), **pipes | options)


@contextmanager
def serving(*arguments, port="0", **options):
    """A server that has printed its address, which is `.address`."""
    with start_mem(*arguments, "--port", port, stderr=subprocess.STDOUT, **options) as process:
        try:
            first = process.stdout.readline()
            process.address = re.search(r"http://\S+[^\s.]", first)[0]
            yield process
        finally:
            process.kill()


def fetch(address, body=None, **headers):
    """The status and the text of a local server's answer."""
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    request = urllib.request.Request(address, data, {k.replace("_", "-"): v for k, v in headers.items()})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def run_mem(*arguments, status=0, given=None, **options):
    """In a new process, as a user runs it."""
    process = start_mem(*arguments, **options | ({"stdin": subprocess.PIPE} if given else {}))
    out, err = process.communicate(given, timeout=300)
    assert process.returncode == status, err
    return out, err


def run_python(code, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_python_until_killed(code, *arguments):
    """For a program that may kill itself. Returns its exit status."""
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode <= 0, done.stderr
    return done.returncode


def texts(hits):
    return [hit.snippet.removeprefix("- ") for hit in hits]


def places(hits):
    return [(hit.path, hit.start_line) for hit in hits]
