import base64
import pickle

import pytest

from traitface import DataError

DATA = bytes(range(256)) * 20


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("template", ["{}: no such file", "unknown word {!r}"])
def test_error_keeps_only_prefix_when_message_contains_long_input(encode, template):
    assert len(str(DataError(template.format(encode(DATA).decode())))) < 150


def test_error_keeps_whole_path_when_its_directory_exists(tmp_path):
    path = tmp_path / ("a" * 200) / "missing.jpg"
    path.parent.mkdir()
    assert (
        str(DataError("absent", source=str(path))) == str(DataError(f"{path}: absent")) == f"{path}: absent"
    )


def test_error_keeps_reason_and_source_when_pickled():
    error = pickle.loads(pickle.dumps(DataError("absent", source="a.jpg")))
    assert (str(error), error.reason, error.source) == ("a.jpg: absent", "absent", "a.jpg")
