import pytest

from traitface import DataError
from traitface.datasets.directories import list_images_by_identity


def test_list_images_by_identity_follows_each_link_once(tmp_path):
    for name in ("people/Zed", "people/.store/Bo", "elsewhere/Ann"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "1.jpg").touch()
    people = tmp_path / "people"
    links = {
        "Ann": "../elsewhere/Ann",
        "Bo": ".store/Bo",
        "Alias": "Zed",
        "Ann/loop": "..",
        "Zed/up": "../..",
    }
    for name, target in links.items():
        (people / name).symlink_to(target)
    assert list_images_by_identity(people) == {
        name: [people / name / "1.jpg"] for name in ("Ann", "Bo", "Zed")
    }
    (people / "Cy").symlink_to("unmounted")
    with pytest.raises(DataError, match="Cy: is a broken symbolic link"):
        list_images_by_identity(people)


def test_list_images_by_identity_reads_nested_link_target_once(tmp_path):
    (tmp_path / "store/young").mkdir(parents=True)
    (tmp_path / "store/young/1.jpg").touch()
    (tmp_path / "people").mkdir()
    for name, target in (("Bob", "../store/young"), ("Robert", "../store")):
        (tmp_path / "people" / name).symlink_to(target)
    assert len(list_images_by_identity(tmp_path / "people")) == 1
