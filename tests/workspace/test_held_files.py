"""Windows refuses to replace or delete a file that another program has open. That is simulated here."""

import errno
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from memweave import StorageError
from memweave.workspace import atomic
from memweave.workspace.atomic import FileChangedError, Save, contents, save

pytestmark = pytest.mark.parametrize("new", [b"new", None], ids=["replace", "delete"])


@pytest.fixture
def held(folder, monkeypatch):
    """A file that is held while `.open` is true. `.on_pause` runs in place of each wait."""
    state = SimpleNamespace(file=folder.write("held.md", b"old"), open=True, on_pause=lambda: None)

    def refusing(act):
        def refuse_or_act(*paths, **options):
            if state.open and paths[-1] == state.file:
                raise PermissionError(errno.EACCES, "Access is denied")
            return act(*paths, **options)

        return refuse_or_act

    monkeypatch.setattr(atomic, "_FILES_CAN_BE_HELD", True)
    monkeypatch.setattr(atomic, "time", SimpleNamespace(sleep=lambda seconds: state.on_pause()))
    monkeypatch.setattr(os, "replace", refusing(os.replace))
    monkeypatch.setattr(Path, "unlink", refusing(Path.unlink))
    return state


def test_file_is_saved_once_it_is_let_go(held, new):
    still_open = iter([True, True, False])
    held.on_pause = lambda: setattr(held, "open", next(still_open))
    save([Save(held.file, b"old", new)])
    assert contents(held.file) == new


def test_file_that_stays_held_is_named_and_nothing_changes(folder, held, new):
    with pytest.raises(StorageError, match=r"held\.md.*another program may have it open"):
        save([Save(folder.root / "first.md", None, b"x"), Save(held.file, b"old", new)])
    assert folder.snapshot() == {"held.md": b"old"}


def test_what_the_other_program_saved_is_kept(held, new):
    def save_and_close():
        held.file.write_bytes(b"theirs")
        held.open = False

    held.on_pause = save_and_close
    with pytest.raises(FileChangedError):
        save([Save(held.file, b"old", new)])
    assert contents(held.file) == b"theirs"
