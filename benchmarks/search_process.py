"""A process that stays, and times one search for each line of its input. It also runs on version 1.1.

Each vector is computed in an earlier run and kept in a file, so that the model's time is left out.
"""

import asyncio
import importlib.util
import pickle
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from memweave import MemoryConfig, MemWeave


async def serve(root: Path) -> None:
    is_old = importlib.util.find_spec("memweave.providers") is not None
    model = importlib.import_module(f"memweave.{'providers' if is_old else 'embeddings'}.onnx").OnnxEmbeddings
    file, real = root / "vectors.pickle", model.embed
    known = pickle.loads(file.read_bytes()) if file.exists() else {}

    def embed(self: Any, texts: list[str], *, query: bool) -> Any:
        if new := [text for text in texts if text not in known]:
            known.update(zip(new, real(self, new, query=query), strict=True))
        return np.array([known[text] for text in texts])

    model.embed = embed
    async with MemWeave(MemoryConfig(workspace_dir=root, progress=False)) as memory:
        await memory.index()
        for query in sys.stdin:
            started = time.perf_counter()
            await memory.search(query.strip(), all_scopes=True)
            print(time.perf_counter() - started, flush=True)
    file.write_bytes(pickle.dumps(known))


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1])))
