from hypothesis import given
from hypothesis import strategies as st

from traitface.cli.output import escape_unprintable


@given(st.text(st.characters()))
def test_escape_unprintable_returns_printable_text_and_changes_nothing_else(text):
    escaped = escape_unprintable(text)
    assert escaped.isprintable()
    assert (escaped == text) == text.isprintable()
