import shutil

import pytest

from traitface.utils.filesystem import write_atomically


def test_write_atomically_leaves_an_empty_directory_empty_when_interrupted(tmp_path, monkeypatch):
    def move_first_file(path, directory):
        if any(directory.iterdir()):
            raise KeyboardInterrupt
        path.rename(directory / path.name)

    monkeypatch.setattr(shutil, "move", move_first_file)
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path) as temporary_path:
        temporary_path.mkdir()
        for name in "ab":
            (temporary_path / name).touch()
    assert not any(tmp_path.iterdir())
