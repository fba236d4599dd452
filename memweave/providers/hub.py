"""Model files from Hugging Face, downloaded once."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memweave.exceptions import ModelUnavailableError
from memweave.workspace.state import cache_folder


@dataclass(frozen=True, slots=True)
class HubModel:
    repository: str
    revision: str  # fixed, so that every machine computes the same vectors
    files: Sequence[str]
    megabytes: int


def model_folder(model: HubModel, *, progress: bool) -> Path:
    # The hub's client is slow to import and asks the network, so look in its cache first.
    cached = _cache() / f"models--{model.repository.replace('/', '--')}" / "snapshots" / model.revision
    if all((cached / name).is_file() for name in model.files):
        return cached
    if progress:
        print(f"Downloading {model.repository} ({model.megabytes} MB, once)", file=sys.stderr, flush=True)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not (progress and sys.stderr.isatty()):
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import hf_hub_download

    try:
        for name in model.files:
            hf_hub_download(model.repository, name, revision=model.revision, cache_dir=_cache())
    except Exception as error:  # the client raises those of whichever HTTP library it uses
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ModelUnavailableError(f"cannot download {model.repository} ({cause})") from error
    return cached


def _cache() -> Path:
    home = os.environ.get("HF_HOME") or cache_folder().with_name("huggingface")
    folder = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(os.path.expanduser(folder)))
