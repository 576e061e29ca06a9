"""Parsing a query such as "smiling woman with glasses, no hat" into trait terms."""

import difflib
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from traitface.alignment.regions import GRID_REGIONS
from traitface.errors import SettingError
from traitface.traits.catalog import ATTRIBUTE_CATALOG, MISNAMED_ATTRIBUTES, normalize_name
from traitface.traits.types import (
    QUALITY_TRAITS,
    get_visibility_trait_name,
)

_MAX_CLAUSE_COUNT, _MAX_CLAUSE_LENGTH, _MAX_PHRASE_WORDS = 100, 200, 16

_NEGATIONS = frozenset("not no non without".split())
_STOP_WORDS = frozenset(
    "a an the and but with wearing wears has have having in of who is are person people someone face faces "
    "photo photos photograph photographs picture pictures".split()
)
_COLOR_NAMED_ATTRIBUTES = frozenset(("Black", "White"))
# An index's manifest lists these among its attributes, without their kind.
_CONDITION_TRAITS = frozenset(QUALITY_TRAITS).union(map(get_visibility_trait_name, GRID_REGIONS))


class QueryTerm(NamedTuple):
    trait: str
    is_positive: bool


type _Vocabulary = dict[str, tuple[QueryTerm, ...]]

# The phrases for each list of traits. A leading "-" negates a trait.
_SYNONYMS = {
    ("Male",): "man, men, guy, guys, males",
    ("-Male",): "woman, women, female, females, lady, ladies",
    ("Child", "Male"): "boy, boys",
    ("Child", "-Male"): "girl, girls",
    ("Baby",): "babies, infant, infants",
    ("Child",): "children, kid, kids",
    ("Youth",): "young",
    ("Senior",): "old, older, elderly, seniors",
    ("Blond Hair",): "blond, blonde, blondes, blonde hair, blond haired, blonde haired",
    ("Brown Hair",): "brunette, brunettes, brown haired",
    ("Black Hair",): "black haired",
    ("Gray Hair",): "grey hair, white hair, gray haired, grey haired, white haired",
    ("Curly Hair",): "curly, curls, curly haired",
    ("Bangs",): "fringe",
    ("-No Beard",): "bearded, beards",
    ("No Beard",): "clean shaven, beardless",
    ("Mustache",): "moustache",
    ("Eyeglasses",): "spectacles",
    ("Sunglasses",): "dark glasses",
    ("Wearing Hat",): "hats, cap",
    ("Smiling",): "smiles",
    ("-Smiling",): "unsmiling",
    ("-Eyes Open",): "eyes closed, closed eyes, eyes shut",
    ("-Mouth Closed",): "open mouth, mouth open",
    ("Blurry",): "blurred",
    ("Color Photo",): "color, colour",
    ("-Color Photo",): "black and white, monochrome",
    ("Environment",): "outdoors",
    ("Pale Skin",): "pale",
}


def parse_query(query: str, traits: Sequence[str], misnamed: Collection[str] = ()) -> list[QueryTerm]:
    """Parse a query into the terms that a face must all satisfy.

    Args:
        query: Trait names, their phrases in descriptions, or synonyms, in any order. "not", "no", "without"
            or a leading "-" negates the next one. Commas and words such as "with" are optional.
        traits: The trait names that the index stores.
        misnamed: The keys of `MISNAMED_ATTRIBUTES` to refuse.

    Raises:
        SettingError: The query is too long or contradictory, or has an unknown or refused term.
    """
    clauses = [clause.strip() for clause in re.split(r"[,;\n]", query) if clause.strip()]
    if len(clauses) > _MAX_CLAUSE_COUNT or any(len(clause) > _MAX_CLAUSE_LENGTH for clause in clauses):
        raise SettingError(
            f"a query has at most {_MAX_CLAUSE_COUNT} terms of {_MAX_CLAUSE_LENGTH} characters"
        )
    terms = dict.fromkeys(
        term for clause in clauses for term in _parse_clause(clause, tuple(traits), misnamed)
    )
    for trait, is_positive in terms:
        if trait in misnamed:
            raise SettingError(
                f"{trait} cannot be searched: it was learned from model-labelled photographs, and "
                f"{MISNAMED_ATTRIBUTES[trait]}"
            )
        if QueryTerm(trait, not is_positive) in terms:
            raise SettingError(f"the query asks both for and against {trait}")
    return list(terms)


def list_query_words(attributes: Sequence[str], misnamed: Collection[str]) -> list[str]:
    """Return the usable attribute names and one synonym for each meaning that has no such name, sorted."""
    usable = {name for name in attributes if name not in misnamed and name not in _CONDITION_TRAITS}
    synonyms = {
        phrases.partition(",")[0]
        for names, phrases in _SYNONYMS.items()
        if {name.lstrip("-") for name in names} <= usable
        and (len(names) > 1 or names[0] not in usable - {"Male"})
    }
    return sorted({name.lower() for name in usable} | synonyms)


def _parse_clause(clause: str, traits: tuple[str, ...], misnamed: Collection[str]) -> list[QueryTerm]:
    """Read the clause from left to right, taking the longest known phrase at each word."""
    vocabulary = _build_vocabulary(traits)
    if exact_terms := vocabulary.get(clause.casefold()):
        return list(exact_terms)
    words = re.sub(r"(?<!\S)[-!](?=\w)|^[-!]", " not ", re.sub(r"(?i)\bnon-", "non ", clause)).split()
    terms: list[QueryTerm] = []
    is_negated = was_negated = False
    while words:
        length, phrase_terms = _match_longest_phrase(words, vocabulary)
        phrase, word = " ".join(words[:length]), normalize_name(words[0])
        if phrase_terms:
            if is_negated and len(phrase_terms) > 1:
                raise SettingError(f'{phrase!r} cannot be negated; use "not child", "man" or "woman"')
            next_terms = _match_longest_phrase(words[length:], vocabulary)[1]
            if phrase_terms[0].trait in _COLOR_NAMED_ATTRIBUTES and not all(map(_is_whole_face, next_terms)):
                raise _make_unknown_term_error(" ".join(words), vocabulary, misnamed)  # "white beard"
            terms += [QueryTerm(term.trait, term.is_positive != is_negated) for term in phrase_terms]
            is_negated, was_negated = False, is_negated or normalize_name(words[0]) == "no"
        elif word in _NEGATIONS:
            is_negated = not is_negated
        elif word in ("or", "nor"):
            if not was_negated:  # "without glasses or hat" is a conjunction
                raise SettingError(
                    f'{clause!r}: "or" is not supported; search for each alternative separately'
                )
            is_negated = True
        elif word not in _STOP_WORDS and words[0] != "&":
            raise _make_unknown_term_error(" ".join(words), vocabulary, misnamed)
        del words[:length]
    if is_negated or not terms:
        raise _make_unknown_term_error(clause, vocabulary, misnamed)
    return terms


def _match_longest_phrase(words: Sequence[str], vocabulary: _Vocabulary) -> tuple[int, tuple[QueryTerm, ...]]:
    """Return the word count and the terms of the longest known phrase at the start, or 1 and no terms."""
    for length in range(min(len(words), _MAX_PHRASE_WORDS), 0, -1):
        phrase = " ".join(words[:length])
        for key in (
            phrase.casefold(),
            normalize_name(phrase),
            normalize_name(re.sub(r"['\u2019]s$", "", phrase)),
        ):
            if key and key in vocabulary:
                return length, vocabulary[key]
    return 1, ()


def _is_whole_face(term: QueryTerm) -> bool:
    attribute = ATTRIBUTE_CATALOG.get(term.trait)
    return term.trait == "Smiling" or attribute is None or attribute.region == "face"


def _make_unknown_term_error(text: str, vocabulary: _Vocabulary, misnamed: Collection[str]) -> SettingError:
    key, first_word = normalize_name(text), normalize_name(text.split()[0])
    for attribute in ATTRIBUTE_CATALOG.values():
        name = normalize_name(attribute.name)
        if attribute.sensitive and name in (key, first_word) and name not in vocabulary:
            return SettingError(
                f"{attribute.name} is a sensitive attribute, which an index has only with --sensitive"
            )
    similar_keys = [
        *difflib.get_close_matches(key, vocabulary, 3),
        *difflib.get_close_matches(first_word, vocabulary, 1, cutoff=0.8),
        *(candidate for candidate in vocabulary if key and key in candidate),
    ]
    similar_traits = dict.fromkeys(vocabulary[candidate][0].trait for candidate in similar_keys)
    suggestions = [trait for trait in similar_traits if trait not in misnamed][:4]
    hint = (
        f"did you mean {', '.join(suggestions)}?" if suggestions else "try Smiling, Eyeglasses or Gray Hair"
    )
    return SettingError(f"no trait is called {text!r}; {hint}")


@lru_cache(maxsize=4)
def _build_vocabulary(traits: tuple[str, ...]) -> _Vocabulary:
    """Map normalized phrases to terms. Later entries take precedence, so trait names always win."""
    vocabulary: _Vocabulary = {}
    for names, phrases in _SYNONYMS.items():
        terms = tuple(QueryTerm(name.lstrip("-"), name[0] != "-") for name in names)
        if all(term.trait in traits for term in terms):
            vocabulary |= dict.fromkeys(map(normalize_name, phrases.split(",")), terms)
    for name in traits:
        for phrase in (ATTRIBUTE_CATALOG[name].phrase, name) if name in ATTRIBUTE_CATALOG else ():
            if phrase.casefold().startswith("no "):  # "beard" is the opposite of "No Beard"
                vocabulary.setdefault(normalize_name(phrase[3:]), (QueryTerm(name, False),))
            vocabulary[_normalize_phrase(phrase)] = (QueryTerm(name, True),)
    for normalize in (_normalize_phrase, normalize_name, str.casefold):  # the last separates "Rh+" and "Rh-"
        vocabulary |= {normalize(name): (QueryTerm(name, True),) for name in traits}
    return vocabulary


def _normalize_phrase(phrase: str) -> str:
    return normalize_name(re.sub(r"(?i)^((with|wearing|has)\s+)?(an?\s+)?", "", phrase))
