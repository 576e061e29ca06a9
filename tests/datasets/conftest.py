import pytest


@pytest.fixture(scope="package")
def directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("tables")
    for name in ("in/Zoë, 1.jpg", "b.jpg", "Ann/Ann_0001.jpg", "Ann/Ann_0002.jpg", "Bo/Bo_0001.jpg"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    return root
