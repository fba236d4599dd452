import os

import pytest

from memweave import MemoryConfig
from memweave.index.sqlite.connection import Connection


@pytest.mark.parametrize(("megabytes", "is_mapped"), [(1, False), (140, True), (1400, False)])
async def test_only_an_index_of_middling_size_is_mapped_into_memory(tmp_path, megabytes, is_mapped):
    file = tmp_path / "index.sqlite"
    connection = Connection(file, MemoryConfig(workspace_dir=tmp_path), maps=True)
    try:
        await connection.run(lambda db: db.execute("CREATE TABLE notes (text)"))
        os.truncate(file, megabytes * 10**6)  # sparse, so it takes no room
        mapped = await connection.run(lambda db: db.pragma("mmap_size"))
    finally:
        await connection.close()
    assert mapped == (megabytes * 10**6 if is_mapped else 0)
