import pytest

from traitface.datasets.pairs import read_pairs_table


@pytest.fixture
def pairs(pairs_table):
    """Three mated and three non-mated pairs."""
    return read_pairs_table(pairs_table)[0][:6]
