import shutil

import pytest


@pytest.fixture
def image_copy(image_directory, tmp_path):
    """A writable copy of `image_directory`."""
    return shutil.copytree(image_directory, tmp_path / "photos")


@pytest.fixture
def index_copy(index_directory, tmp_path):
    """A writable copy of `index_directory`."""
    return shutil.copytree(index_directory, tmp_path / "index")


@pytest.fixture
def small_directory(images_by_identity, tmp_path):
    """`a.pgm`, `b.pgm` and `c.pgm`: three people, in files of equal size."""
    directory = tmp_path / "small"
    directory.mkdir()
    for name, paths in zip("abc", images_by_identity.values(), strict=False):
        shutil.copy(paths[0], directory / f"{name}.pgm")
    return directory
