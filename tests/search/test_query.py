import pytest
from hypothesis import given
from hypothesis import strategies as st

from traitface import SettingError
from traitface.search.query import QueryTerm, parse_query
from traitface.traits.catalog import ATTRIBUTE_CATALOG

TRAITS = [*ATTRIBUTE_CATALOG, "nose like Úrsula Corberó", "Rh+", "Rh-"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("smiling, EYEGLASSES, not wearing hat", {"Smiling": True, "Eyeglasses": True, "Wearing Hat": False}),
        (" no beard;;middle aged,", {"No Beard": True, "Middle-Aged": True}),
        (
            "a beard and grey hair and without glasses",
            {"No Beard": False, "Gray Hair": True, "Eyeglasses": False},
        ),
        ("woman, wearing glasses, and with a hat", {"Male": False, "Eyeglasses": True, "Wearing Hat": True}),
        ("smiling woman", {"Smiling": True, "Male": False}),
        ("man with glasses", {"Male": True, "Eyeglasses": True}),
        ("Blonde", {"Blond Hair": True}),
        ("an old man with no beard", {"Senior": True, "Male": True, "No Beard": True}),
        (
            "girl without glasses or a hat",
            {"Child": True, "Male": False, "Eyeglasses": False, "Wearing Hat": False},
        ),
        ("non-smiling person with black hair", {"Smiling": False, "Black Hair": True}),
        ("black and white photo of a baby", {"Color Photo": False, "Baby": True}),
        ("black woman with white hair", {"Black": True, "Male": False, "Gray Hair": True}),
        ("not a nose like Úrsula Corberó's", {"nose like Úrsula Corberó": False}),
        ("frowning", {"Frowning": True}),
        ("rh+", {"Rh+": True}),
        ("-bald, Nose like ursula corbero", {"Bald": False, "nose like Úrsula Corberó": True}),
    ],
)
def test_parse_query_returns_signed_traits(query, expected):
    assert dict(parse_query(query, TRAITS)) == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("not smilling", "did you mean Smiling"),
        ("bald, not bald", "both"),
        ("woman with red hair", "no trait is called 'red hair'"),
        ("man with a white beard", "no trait is called 'white beard'"),
        ("glasses or hat", '"or" is not supported'),
        ("not a boy", "cannot be negated"),
        ("smiling not", "no trait is called"),
    ],
)
def test_parse_query_raises_when_query_is_invalid(query, message):
    with pytest.raises(SettingError, match=message):
        parse_query(query, TRAITS)


@given(st.lists(st.sampled_from(["not", "no", "a", "and", "-", ",", " ", "bald", "é"]) | st.text(max_size=3)))
def test_parse_query_returns_known_traits_or_one_line_error_for_any_text(words):
    try:
        assert {term.trait for term in parse_query(" ".join(words), TRAITS)} <= set(TRAITS)
    except SettingError as error:
        assert "\n" not in str(error)


def test_parse_query_accepts_wording_of_evidence():
    assert parse_query("not a nose like Ann's", ["nose like Ann"]) == [QueryTerm("nose like Ann", False)]
