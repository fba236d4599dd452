"""Turn texts into a model's token ids: with its tokenizer.json, or with a table of it that loads quickly."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import tiktoken

_never_freed: list[object] = []

# Picking a text's tokens from the table costs as much as this many more characters of it. Past the budget,
# loading all of them would have been cheaper.
_CALL_CHARS, _BUDGET_CHARS = 1_000, 30_000
# A byte-level vocabulary writes each byte that is no visible character as a letter from U+0100 on.
_INVISIBLE_BYTES = (*range(33), *range(127, 161), 173)


def keep_until_exit() -> None:
    """For a short process, since freeing a large vocabulary takes longer than a search."""
    _never_freed.append(_never_freed)  # a cycle under gc.freeze outlives even the interpreter's shutdown


class Tokenizer:
    """Neither pads nor truncates, whatever tokenizer.json asks for."""

    def __init__(self, file: Path) -> None:
        import tokenizers

        loaded = tokenizers.Tokenizer.from_file(str(file))
        self._options: dict[str, Any] = {}
        if hasattr(loaded, "compile"):  # 1.0 and later
            loaded, self._options = loaded.compile(), {"padding": None, "truncation": None}
        else:
            loaded.no_padding()
            loaded.no_truncation()
        self._tokenizer = loaded
        if _never_freed:
            _never_freed.append(loaded)
        marks = self._tokenizer.encode("", **self._options).ids
        self.start, self.end = marks[:-1], marks[-1:]

    def ids(self, text: str) -> list[int]:
        """Return the token ids of `text`, without the special start and end tokens."""
        return list(self._tokenizer.encode(text, add_special_tokens=False, **self._options).ids)

    def ids_of_each(self, texts: Sequence[str]) -> list[list[int]]:
        return list(map(self.ids, texts))


class TableTokenizer:
    """Byte-level BPE on tiktoken, from the files of `write_table`.

    Only tokens that occur in a text can take part in its merges, so a few texts need only a few of them.
    """

    def __init__(self, folder: Path) -> None:
        import numpy as np

        self._table = np.load(folder / "tokens.npy", mmap_mode="r")
        self._ranks = np.load(folder / "ranks.npy", mmap_mode="r")
        self._pattern, self._added, marks = json.loads((folder / "rules.json").read_bytes())
        self.start, self.end = marks[:-1], marks[-1:]
        self._size, self._spent = len(self._ranks) + len(self._added), 0

    def ids(self, text: str) -> list[int]:
        return self.ids_of_each([text])[0]

    def ids_of_each(self, texts: Sequence[str]) -> list[list[int]]:
        self._spent += _CALL_CHARS + sum(map(len, texts))
        is_few = self._spent <= _BUDGET_CHARS
        encoding = self._encoding(self._places_in(" ".join(texts))) if is_few else self._whole
        found = (encoding.encode(text, allowed_special="all") for text in texts)
        return [[token for token in tokens if token < self._size] for tokens in found]

    @functools.cached_property
    def _whole(self) -> tiktoken.Encoding:
        encoding = self._encoding(slice(None))
        if _never_freed:
            _never_freed.append(encoding)
        return encoding

    def _encoding(self, places: Any) -> tiktoken.Encoding:
        import tiktoken

        # tiktoken needs every byte. Those that the vocabulary lacks are dropped, as its own tokenizer does.
        ranks = {bytes([byte]): self._size + byte for byte in range(256)}
        ranks.update(zip(self._table[places].tolist(), self._ranks[places].tolist(), strict=True))
        return tiktoken.Encoding("", pat_str=self._pattern, mergeable_ranks=ranks, special_tokens=self._added)

    def _places_in(self, text: str) -> list[int]:
        """Where the table has the tokens that occur in `text`. It may name a few more."""
        import numpy as np

        data, places = text.encode(errors="replace"), set[int]()
        starts, length = list(range(len(data))), 1
        while starts and length <= self._table.itemsize:
            pieces = [data[start : start + length] for start in starts]
            found = self._table.searchsorted(np.array(pieces, self._table.dtype)).clip(
                max=len(self._table) - 1
            )
            places.update(found.tolist())
            tokens = zip(starts, pieces, self._table[found].tolist(), strict=True)
            starts = [n for n, piece, token in tokens if token.startswith(piece) and n + length < len(data)]
            length += 1
        return list(places)


def write_table(file: Path, target: Path) -> None:
    """Write the sorted tokens of a byte-level BPE tokenizer.json, whose ids are the ranks of its merges."""
    import numpy as np

    given, as_bytes = json.loads(file.read_bytes()), dict(enumerate(_INVISIBLE_BYTES, 256))
    vocabulary = given["model"]["vocab"]
    tokens, ranks = zip(
        *sorted((token.translate(as_bytes).encode("latin-1"), rank) for token, rank in vocabulary.items()),
        strict=True,
    )
    np.save(target / "tokens.npy", np.array(tokens))
    np.save(target / "ranks.npy", np.array(ranks, np.int32))
    added = {token["content"]: token["id"] for token in given["added_tokens"]}
    marks = [
        added[item["SpecialToken"]["id"]]
        for item in given["post_processor"]["single"]
        if "SpecialToken" in item
    ]
    pattern = given["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
    (target / "rules.json").write_text(json.dumps([pattern, added, marks]), "ascii")
