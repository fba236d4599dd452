"""The names of models, coding agents and import formats, and what each stands for."""

from __future__ import annotations

import importlib.util
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from memweave.core.request_context import absolute
from memweave.exceptions import ConfigError

DEFAULT_MODEL = "granite-embedding-97m-multilingual-r2"
MINILM_MODEL = "all-MiniLM-L6-v2"
MULTILINGUAL_MINILM_MODEL = "paraphrase-multilingual-MiniLM-L12-v2"
EARLIER_DEFAULTS = (MINILM_MODEL, MULTILINGUAL_MINILM_MODEL)  # indexes of 1.0 and 1.1 hold their vectors
AUTO_MODEL = "auto"
NO_MODEL = "none"
OPENAI_ADDRESS = "https://api.openai.com/v1"

_OLLAMA_PORT = 11434
_BUILT_IN = {
    publisher + name: name
    for name in EARLIER_DEFAULTS
    for publisher in ("", "sentence-transformers/", "Xenova/")
} | dict.fromkeys((DEFAULT_MODEL, f"ibm-granite/{DEFAULT_MODEL}"), DEFAULT_MODEL)

_WITH_LOGS = ("claude", "codex", "gemini", "cursor", "copilot")
AGENTS = (*_WITH_LOGS, "opencode", "hermes")
IMPORT_FORMATS = (*_WITH_LOGS, "chatgpt", "claude-ai", "mem0", "messages")


@dataclass(frozen=True, slots=True)
class ModelChoice:
    provider: Literal["none", "onnx", "sentence-transformers", "openai"]
    model: str
    folder: Path | None = None
    address: str | None = None


def is_remote(model: str) -> bool:
    """Whether a model of this name runs on OpenAI's servers unless another address is given."""
    return model.startswith(("text-embedding-", "openai/"))


def is_ollama(model: str) -> bool:
    prefix, _, rest = model.partition("/")
    return prefix in ("ollama", "ollama_chat") and bool(rest)


def choose_model(name: str, base: str | None, workspace: Path) -> ModelChoice:
    """Decide what runs the embedding model `name`. `base` is the setting embedding.api_base."""
    name = DEFAULT_MODEL if name.lower() == AUTO_MODEL else name
    if name.lower() == NO_MODEL:
        return ModelChoice("none", NO_MODEL)
    if base or is_remote(name) or is_ollama(name):
        model, address = served(name, base)
        return ModelChoice("openai", model, address=address)
    if name in _BUILT_IN:
        return ModelChoice("onnx", _BUILT_IN[name])
    written = Path(os.path.expanduser(name))
    folder = next((path for path in (workspace / written, absolute(written)) if path.is_dir()), None)
    if folder:
        # The extra goes first where it is installed, since that is what made such a folder's earlier vectors.
        is_built = is_plain_bert(folder) and importlib.util.find_spec("sentence_transformers") is None
        return ModelChoice("onnx" if onnx_file(folder) or is_built else "sentence-transformers", name, folder)
    if written.is_absolute() or name.startswith("."):
        raise ConfigError(f"the model folder {name} does not exist")
    return ModelChoice("sentence-transformers", name)


def served(name: str, base: str | None) -> tuple[str, str]:
    """A model's name as its server knows it, and the server's address."""
    base = base and base.rstrip("/")
    if is_ollama(name):
        return name.partition("/")[2], (base or _ollama_address()).removesuffix("/v1") + "/v1"
    address = base or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    return name.removeprefix("openai/"), (address or OPENAI_ADDRESS).rstrip("/")


def _ollama_address() -> str:
    """Read OLLAMA_HOST as Ollama does: every part is optional, and a scheme brings its own default port."""
    given = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'")
    scheme, _, place = given.rpartition("://")
    if place.count(":") > 1 and not set(place) & set("[@/"):  # a bare IPv6 address
        place = f"[{place}]"
    try:
        parts = urlsplit(f"{scheme or 'http'}://{place}")
        port = parts.port or (None if scheme else _OLLAMA_PORT)
    except ValueError as error:
        raise ConfigError(f"OLLAMA_HOST is not an address such as localhost:11434 ({error})") from None
    if parts.scheme not in ("http", "https"):
        raise ConfigError("OLLAMA_HOST must start with http://, https:// or the host's name")
    # The same variable tells the server where to listen, and "everywhere" is no place to connect to.
    host = "localhost" if parts.hostname in (None, "0.0.0.0", "::") else str(parts.hostname)
    login = "".join(parts.netloc.rpartition("@")[:2])
    netloc = login + (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    return f"{parts.scheme}://{netloc}{parts.path.rstrip('/')}"


def onnx_file(folder: Path) -> Path | None:
    return next(
        (path for path in (folder / "onnx/model.onnx", folder / "model.onnx") if path.is_file()), None
    )


def is_plain_bert(folder: Path) -> bool:
    """Whether a folder holds a model of which `embeddings/graph_builder.py` can build the whole graph."""
    try:
        config, modules = (
            json.loads((folder / name).read_bytes()) for name in ("config.json", "modules.json")
        )
        traits = (
            config["model_type"],
            config["hidden_act"],
            config.get("position_embedding_type", "absolute"),
        )
        kinds = {module["type"].rpartition(".")[2] for module in modules}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False
    has_files = all((folder / name).is_file() for name in ("model.safetensors", "tokenizer.json"))
    return (
        has_files
        and traits == ("bert", "gelu", "absolute")
        and kinds <= {"Transformer", "Pooling", "Normalize"}
    )
