"""Erase what a purge leaves behind outside the notes, even if the purge is killed halfway."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from memweave.core.protocols import Index
from memweave.exceptions import StorageError
from memweave.index.recovery import with_recovery
from memweave.indexer.indexer import Indexer
from memweave.workspace.saving import Save, contents, save
from memweave.workspace.scan import Scan

_TEMPORARY_FILES = ".????????.memweave-tmp"


class Erasure:
    """A marker file lists the purged ids until the erasure is done. The caller holds the write lock."""

    def __init__(self, index: Index, indexer: Indexer) -> None:
        self._index, self._indexer, self._workspace = index, indexer, indexer.workspace
        self._marker = self._workspace.state / "erasure.pending"

    @property
    def is_pending(self) -> bool:
        return os.path.lexists(self._marker)

    def announce(self, memory_ids: Collection[str]) -> None:
        """Call this before the files change. It blocks."""
        old = contents(self._marker)
        with contextlib.suppress(StorageError):  # a full disk must not stop a purge
            new = b" ".join([old or b"", *map(str.encode, memory_ids)])
            save([Save(self._marker, old, new, private=True)])

    async def finish(self, *, compact: bool = False) -> list[str]:
        """Erase temporary files and the index's remains. Returns the places that could not be reached."""

        async def erase() -> list[str]:
            await self._indexer.freshness.refresh()
            listed = await asyncio.to_thread(contents, self._marker) or b""
            return await self._index.erase_traces(listed.decode(errors="replace").split(), compact=compact)

        try:
            unreached = await with_recovery(self._index, erase)
        except StorageError as error:
            unreached = await asyncio.to_thread(lambda: self._delete_temporary_files(self._workspace.scan()))
            return [*unreached, f"the index, which the next write will try again ({error})"]
        assert self._workspace.last_scan
        unreached += await asyncio.to_thread(self._delete_temporary_files, self._workspace.last_scan)
        self._marker.unlink(missing_ok=True)
        return unreached

    def _delete_temporary_files(self, scan: Scan) -> list[str]:
        """A killed write leaves a whole copy of its file, also in a folder that has no note yet."""
        folders = {Path(os.path.realpath(scan.location(path))).parent for path in scan.singles}
        unlisted = (
            file for folder in {*folders, self._workspace.state} for file in folder.glob(_TEMPORARY_FILES)
        )
        unreached = []
        for file in {*unlisted, *(Path(scan.location(path)) for path in list(scan.temporaries))}:
            try:
                file.unlink(missing_ok=True)
            except OSError as error:
                unreached.append(f"{file} ({error.strerror})")
        return unreached
