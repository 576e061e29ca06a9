from dataclasses import replace

import pytest

from traitface import Comparison
from traitface.reporting.text import (
    format_likelihood_ratio,
    format_notes,
    format_probability,
)
from traitface.verification.regions import RegionEvidence

NEUTRAL = Comparison(
    verdict="inconclusive",
    score=0,
    log10_lr=0,
    strength="",
    prior=0.5,
    probability=0.5,
    false_match_rate=0.001,
    weaknesses=((), ()),
    baseline=0,
    evidence=(),
)


def make_comparison(**fields):
    return replace(NEUTRAL, **fields)


@pytest.mark.parametrize(
    ("log10_lr", "expected"),
    [
        (0.01, "are as likely for one person as for two."),
        (3.1, "1,300 times as likely for one person as for two"),
        (-1, "10 times as likely for two people as for one"),
    ],
)
def test_format_likelihood_ratio_names_the_favored_hypothesis(log10_lr, expected):
    assert expected in format_likelihood_ratio(make_comparison(log10_lr=log10_lr))


@pytest.mark.parametrize(
    ("probability", "expected"), [(0, "under 0.01%"), (0.5, "50.00%"), (1, "over 99.99%")]
)
def test_format_probability_never_states_certainty(probability, expected):
    assert format_probability(probability) == expected


def test_format_notes_gives_the_cause_and_the_remedy_of_an_inconclusive_result():
    regions = (RegionEvidence("mouth", 0, None, (False, True)),)
    result = make_comparison(log10_lr=2, weaknesses=((), ("blurred",)), regions=regions)
    flag_note, cause, remedy = format_notes(result)
    assert "the face in B is blurred" in flag_note
    assert "1 in 1,000" in cause
    assert "photograph of A that shows the mouth, and a sharper photograph of B" in remedy


@pytest.mark.parametrize(
    ("relative_log10_lr", "expected"),
    [
        (1.5, "32 times as likely for one person"),
        (-0.5, "3.2 times as likely for that relative"),
        (None, "no ratio against a close relative"),
    ],
)
def test_format_notes_gives_the_ratio_against_a_relative_for_a_match(relative_log10_lr, expected):
    assert expected in format_notes(make_comparison(verdict="same", relative_log10_lr=relative_log10_lr))[0]
