"""Text prompts for the attributes that no data set labels."""

from typing import NamedTuple


class PromptSet(NamedTuple):
    """Three pairs of a positive and a negative prompt.

    The scores are uncalibrated, so the pairs vote by rank: the images that all three rank highest, up to
    `positive_fraction`, are labeled positive, and those that they rank lowest are labeled negative.
    """

    positive_fraction: float
    negative_fraction: float
    prompt_pairs: tuple[tuple[str, str], ...]


def _make_prompt_set(positive_fraction: float, negative_fraction: float, *texts: str) -> PromptSet:
    pairs = (text.partition(" / ") for text in texts)
    return PromptSet(
        positive_fraction, negative_fraction, tuple((present, absent) for present, _, absent in pairs)
    )


def _invert_prompt_set(prompts: PromptSet, positive_fraction: float, negative_fraction: float) -> PromptSet:
    return PromptSet(
        positive_fraction,
        negative_fraction,
        tuple((absent, present) for present, absent in prompts.prompt_pairs),
    )


_TEETH = _make_prompt_set(
    0.18,
    0.2,
    "a face showing teeth / a face with closed lips",
    "a person whose teeth are visible / a person with the mouth shut",
    "a toothy smile / a closed-mouth smile",
)
_OBSTRUCTED_FOREHEAD = _make_prompt_set(
    0.055,
    0.3,
    "a person with bangs covering the forehead / a person with a bare forehead",
    "a face with a full fringe down to the eyebrows / a face with the hair pulled back",
    "a forehead hidden under bangs or a hat / a high, exposed forehead",
)
_HARSH_LIGHT = _make_prompt_set(
    0.055,
    0.25,
    "a face in harsh light with hard shadows / a face in soft, even light",
    "a portrait with strong contrast between light and shadow / an evenly lit portrait",
    "a person in direct hard sunlight, half in shadow / a person in diffuse light",
)

ATTRIBUTE_PROMPTS = {
    "Curly Hair": _make_prompt_set(
        0.055,
        0.4,
        "a person with curly hair / a person with straight hair",
        "a portrait with tight curls / a portrait with smooth hair",
        "frizzy, curly ringlets / a sleek haircut",
    ),
    "Environment": _make_prompt_set(
        0.08,
        0.25,
        "a person taken outdoors / a person taken indoors",
        "a person outside in daylight / a person inside a room",
        "a portrait with trees or sky behind / a portrait with a wall behind",
    ),
    "Flash Lighting": _make_prompt_set(
        0.06,
        0.15,
        "a face taken with flash / a face in natural light",
        "a person lit by a direct camera flash / a person lit by daylight",
        "a flash snapshot of a person at night / an available-light photo of a person",
    ),
    "Frowning": _make_prompt_set(
        0.055,
        0.4,
        "a frowning face / a relaxed face",
        "a person scowling with a furrowed brow / a person with a pleasant expression",
        "a displeased, stern person / a content, calm person",
    ),
    "Harsh Lighting": _HARSH_LIGHT,
    "Mouth Partially Open": _make_prompt_set(
        0.2,
        0.15,
        "a face with the mouth slightly open / a face with the mouth closed",
        "a person with an open mouth / a person with a closed mouth",
        "parted lips and a glimpse of teeth / closed lips",
    ),
    "Mouth Wide Open": _make_prompt_set(
        0.052,
        0.4,
        "a face with the mouth wide open / a face with the mouth closed",
        "a person shouting or laughing with a wide open mouth / a person smiling quietly",
        "a gaping open mouth, jaw dropped / lips together",
    ),
    "Nose-Mouth Lines": _make_prompt_set(
        0.07,
        0.12,
        "a face with deep nasolabial folds / a face with smooth cheeks",
        "a person with deep smile lines / a person with a smooth face",
        "deep wrinkles around the mouth / smooth skin around the mouth",
    ),
    "Obstructed Forehead": _OBSTRUCTED_FOREHEAD,
    "Posed Photo": _make_prompt_set(
        0.2,
        0.27,
        "a posed portrait / a candid photo of a person",
        "a person posing for the camera / a person unaware of the camera",
        "a studio headshot / a snapshot of someone in action",
    ),
    "Round Face": _make_prompt_set(
        0.06,
        0.15,
        "a person with a round, full face / a person with a long, thin face",
        "a wide face with round cheeks / a narrow face with hollow cheeks",
        "a plump, round face / a slim, angular face",
    ),
    "Round Jaw": _make_prompt_set(
        0.07,
        0.12,
        "a person with a soft, round jaw / a person with a sharp, angular jaw",
        "a face with a full, rounded chin / a face with a sharp, pointed chin",
        "a soft, plump jawline / a chiselled jawline",
    ),
    "Semi-Obscured Forehead": _make_prompt_set(
        0.12,
        0.2,
        "a person with side-swept bangs / a person with a bare forehead",
        "hair falling over part of the forehead / hair combed back from the forehead",
        "a wispy side fringe / hair pulled back",
    ),
    "Shiny Skin": _make_prompt_set(
        0.06,
        0.15,
        "a face with shiny, oily skin / a face with matte skin",
        "a person with sweaty, glistening skin / a person with dry skin",
        "a greasy face that reflects the light / a face with dry, matte skin",
    ),
    "Soft Lighting": _invert_prompt_set(_HARSH_LIGHT, 0.12, 0.12),
    "Square Face": _make_prompt_set(
        0.06,
        0.12,
        "a person with a wide, strong jaw / a person with a narrow, delicate jaw",
        "a face with a broad, heavy jawline / a face with a slim, tapering jawline",
        "a square-jawed person / a person with a small chin",
    ),
    "Sunglasses": _make_prompt_set(
        0.07,
        0.88,  # clear glasses rank just below sunglasses, and must be among the negatives
        "a person wearing sunglasses / a person",
        "a face with dark sunglasses / a face with clear eyeglasses",
        "a portrait with shades on / a portrait with bare eyes",
    ),
    "Teeth Not Visible": _invert_prompt_set(_TEETH, 0.2, 0.18),
    "Teeth Visible": _TEETH,
    "Visible Forehead": _invert_prompt_set(_OBSTRUCTED_FOREHEAD, 0.15, 0.1),
}

OPEN_EYES_PROMPTS = _make_prompt_set(
    0.65,
    0.005,
    "a face with open eyes / a face with closed eyes",
    "a person looking at something / a person with their eyes shut",
    "awake, eyes open / asleep, eyelids closed",
)

CONFOUNDER_PROMPTS = (("a man", "a woman"), ("a person wearing sunglasses", "a person"))
"""Regressed out of `CONFOUNDED_ATTRIBUTES`: SigLIP associates a square jaw with men in sunglasses."""
CONFOUNDED_ATTRIBUTES = frozenset(
    {"Nose-Mouth Lines", "Round Face", "Round Jaw", "Shiny Skin", "Square Face"}
)

PREVALENCES = {
    "Curly Hair": 0.06,
    "Mouth Partially Open": 0.35,
    "Nose-Mouth Lines": 0.4,
    "Obstructed Forehead": 0.12,
    "Posed Photo": 0.4,
    "Soft Lighting": 0.5,
    "Sunglasses": 0.085,
    "Teeth Not Visible": 0.55,
    "Teeth Visible": 0.45,
    "Visible Forehead": 0.65,
}
"""Estimated fraction of positives. Attributes whose labels often do not fit their name are omitted."""
