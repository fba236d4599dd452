"""Model files from Hugging Face, downloaded once."""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from memweave.config import MemoryConfig
from memweave.exceptions import ModelUnavailableError
from memweave.text.display import count
from memweave.workspace.state_dir import cache_folder

_PROBE_SECONDS = 5
_PAUSE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class HubModel:
    repository: str
    revision: str  # fixed, so that every machine computes the same vectors
    files: Sequence[str]
    megabytes: int

    @property
    def folder(self) -> Path:
        return _cache() / f"models--{self.repository.replace('/', '--')}" / "snapshots" / self.revision

    @property
    def is_downloaded(self) -> bool:
        return all((self.folder / name).is_file() for name in self.files)

    @property
    def cache_name(self) -> str:
        return f"{self.repository.rpartition('/')[2]}-{self.revision[:8]}"


class Downloads(NamedTuple):
    allowed: bool
    progress: bool

    @classmethod
    def of(cls, config: MemoryConfig) -> Downloads:
        return cls(not config.unattended, config.progress)

    def require(self, name: str) -> None:
        if not self.allowed:
            raise ModelUnavailableError(f"the model {name} is not downloaded yet; `mem index` does that")


QUIETLY = Downloads(allowed=True, progress=False)


def model_folder(model: HubModel, downloads: Downloads) -> Path:
    # The hub's client is slow to import and asks the network, so look in its cache first.
    if model.is_downloaded:
        return model.folder
    downloads.require(model.repository)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not (downloads.progress and sys.stderr.isatty()):
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    require_hub(model.repository, model.files[0], model.revision)
    if downloads.progress:
        print(f"Downloading {model.repository} ({model.megabytes} MB, once)", file=sys.stderr, flush=True)
    from huggingface_hub import hf_hub_download

    try:
        for name in model.files:
            hf_hub_download(model.repository, name, revision=model.revision, cache_dir=_cache())
    except Exception as error:  # the client raises those of whichever HTTP library it uses
        raise _remembered(model.repository, error) from error
    return model.folder


def require_hub(repository: str, file: str, revision: str | None = None) -> None:
    """Raise `ModelUnavailableError` unless the hub answers one request, or if a download failed just now.

    The hub's client would retry for over 20 seconds, and again in each new process.
    """
    record = _failure_record(repository)
    try:
        age, cause = time.time() - record.stat().st_mtime, record.read_text("utf-8", "replace")
    except OSError:
        age, cause = math.inf, ""
    if abs(age) < _PAUSE_SECONDS:  # the clock may have been set back
        raise _unavailable(repository, cause, record, _PAUSE_SECONDS - max(age, 0))
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    # Whoever sets this variable knows that their mirror is slow to answer.
    seconds = constants.HF_HUB_ETAG_TIMEOUT if os.environ.get("HF_HUB_ETAG_TIMEOUT") else _PROBE_SECONDS
    try:
        get_hf_file_metadata(hf_hub_url(repository, file, revision=revision), timeout=seconds)
    except Exception as error:
        # With these the download fails at once, or finds the model under another name.
        if getattr(getattr(error, "response", None), "status_code", None) not in (401, 403, 404):
            raise _remembered(repository, error) from error


def _remembered(repository: str, error: Exception) -> ModelUnavailableError:
    cause, record = str(error.__cause__ or error).strip().partition("\n")[0], _failure_record(repository)
    with contextlib.suppress(OSError):  # a cache that cannot be written costs only time
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(cause, "utf-8", "replace")
        return _unavailable(repository, cause, record, _PAUSE_SECONDS)
    return ModelUnavailableError(f"cannot download {repository} ({cause})")


def _unavailable(repository: str, cause: str, record: Path, seconds: float) -> ModelUnavailableError:
    return ModelUnavailableError(
        f"cannot download {repository} ({cause}); the next attempt is in "
        f"{count(math.ceil(seconds / 60), 'minute')}, or as soon as you delete {record}"
    )


def _failure_record(repository: str) -> Path:
    """Name the file after all that a user might change to mend the download, so that a change retries."""
    names = [n for n in os.environ if n.startswith(("HF_", "SSL_")) or n.lower().endswith("_proxy")]
    settings = sorted((name, os.environ[name]) for name in names if not name.startswith("HF_HUB_DISABLE_"))
    key = hashlib.sha256(ascii([repository, settings]).encode()).hexdigest()[:12]
    return cache_folder() / "failed-downloads" / key


def _cache() -> Path:
    home = os.environ.get("HF_HOME") or cache_folder().with_name("huggingface")
    folder = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(os.path.expanduser(folder)))
