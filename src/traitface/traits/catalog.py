"""The paper's 65 attributes: regions, reported accuracies, phrases and exclusion groups."""

import unicodedata
from collections.abc import Mapping
from typing import NamedTuple


class Attribute(NamedTuple):
    """An attribute of the paper. `phrase` completes "the photograph shows ..."."""

    name: str
    region: str
    paper_accuracy: float
    phrase: str
    sensitive: bool = False


_ATTRIBUTES = (
    Attribute("Asian", "face", 92.32, "an Asian look", True),
    Attribute("Attractive Woman", "face", 81.13, "a woman rated attractive", True),
    Attribute("Baby", "face", 90.45, "a baby"),
    Attribute("Bags Under Eyes", "eyes", 86.23, "bags under the eyes"),
    Attribute("Bald", "hair", 83.22, "a bald head"),
    Attribute("Bangs", "forehead", 88.70, "bangs"),
    Attribute("Black", "face", 88.65, "a Black look", True),
    Attribute("Black Hair", "hair", 80.32, "black hair"),
    Attribute("Blond Hair", "hair", 78.05, "blond hair"),
    Attribute("Blurry", "photo", 92.12, "blur"),
    Attribute("Brown Hair", "hair", 72.42, "brown hair"),
    Attribute("Child", "face", 83.58, "a child"),
    Attribute("Chubby", "cheeks", 77.24, "a chubby face"),
    Attribute("Color Photo", "photo", 95.50, "color"),
    Attribute("Curly Hair", "hair", 68.88, "curly hair"),
    Attribute("Double Chin", "jaw", 77.68, "a double chin"),
    Attribute("Environment", "photo", 84.80, "an outdoor setting"),
    Attribute("Eye Width", "eyes", 90.02, "narrow eyes"),
    Attribute("Eyebrow Shape", "eyebrows", 80.90, "arched eyebrows"),
    Attribute("Eyebrow Thickness", "eyebrows", 93.40, "bushy eyebrows"),
    Attribute("Eyeglasses", "eyes", 91.56, "glasses"),
    Attribute("Eyes Open", "eyes", 92.52, "open eyes"),
    Attribute("Flash Lighting", "photo", 72.33, "flash lighting"),
    Attribute("Frowning", "mouth", 95.47, "a frown"),
    Attribute("Goatee", "jaw", 80.35, "a goatee"),
    Attribute("Gray Hair", "hair", 87.18, "gray hair"),
    Attribute("Harsh Lighting", "photo", 78.74, "harsh light"),
    Attribute("High Cheekbones", "cheeks", 84.70, "high cheekbones"),
    Attribute("Indian", "face", 86.47, "an Indian look", True),
    Attribute("Male", "face", 81.22, "a masculine face"),
    Attribute("Middle-Aged", "face", 78.39, "a middle-aged person"),
    Attribute("Mouth Closed", "mouth", 89.27, "a closed mouth"),
    Attribute("Mouth Partially Open", "mouth", 85.13, "a partly open mouth"),
    Attribute("Mouth Wide Open", "mouth", 89.63, "a wide open mouth"),
    Attribute("Mustache", "mouth", 91.88, "a moustache"),
    Attribute("No Beard", "jaw", 89.53, "no beard"),
    Attribute("No Eyewear", "eyes", 93.55, "no eyewear"),
    Attribute("Nose Shape", "nose", 86.87, "a pointed nose"),
    Attribute("Nose Size", "nose", 87.50, "a big nose"),
    Attribute("Nose-Mouth Lines", "cheeks", 93.10, "lines from nose to mouth"),
    Attribute("Obstructed Forehead", "forehead", 79.11, "a covered forehead"),
    Attribute("Oval Face", "face", 70.26, "an oval face"),
    Attribute("Pale Skin", "face", 89.44, "pale skin"),
    Attribute("Posed Photo", "photo", 69.72, "a posed picture"),
    Attribute("Receding Hairline", "forehead", 84.15, "a receding hairline"),
    Attribute("Rosy Cheeks", "cheeks", 85.82, "rosy cheeks"),
    Attribute("Round Face", "face", 74.33, "a round face"),
    Attribute("Round Jaw", "jaw", 66.99, "a round jaw"),
    Attribute("Semi-Obscured Forehead", "forehead", 77.02, "a partly covered forehead"),
    Attribute("Senior", "face", 88.74, "an elderly person"),
    Attribute("Shiny Skin", "face", 84.73, "shiny skin"),
    Attribute("Sideburns", "cheeks", 71.07, "sideburns"),
    Attribute("Smiling", "mouth", 95.33, "a smile"),
    Attribute("Soft Lighting", "photo", 67.81, "soft light"),
    Attribute("Square Face", "face", 81.19, "a square face"),
    Attribute("Straight Hair", "hair", 76.81, "straight hair"),
    Attribute("Sunglasses", "eyes", 94.91, "sunglasses"),
    Attribute("Teeth Not Visible", "mouth", 91.64, "no teeth"),
    Attribute("Teeth Visible", "mouth", 91.64, "teeth"),
    Attribute("Visible Forehead", "forehead", 89.43, "a bare forehead"),
    Attribute("Wavy Hair", "hair", 64.49, "wavy hair"),
    Attribute("Wearing Hat", "hair", 85.97, "a hat"),
    Attribute("Wearing Lipstick", "mouth", 86.78, "lipstick"),
    Attribute("White", "face", 91.48, "a White look", True),
    Attribute("Youth", "face", 85.79, "a young person"),
)

ATTRIBUTE_CATALOG = {attribute.name: attribute for attribute in _ATTRIBUTES}

MISNAMED_ATTRIBUTES = {
    "Frowning": 'mostly finds unsmiling faces (try "not smiling")',
    **dict.fromkeys(("Environment", "Harsh Lighting"), "rises with sunglasses"),
    **dict.fromkeys(
        (
            *("Flash Lighting", "Mouth Wide Open", "Round Face", "Round Jaw"),
            *("Semi-Obscured Forehead", "Shiny Skin", "Square Face"),
        ),
        "often finds faces that do not fit the name",
    ),
}
"""The model-labelled attributes of the built-in models that do not measure what their names say."""

EXCLUSION_GROUPS = (
    ("Baby", "Child", "Youth", "Middle-Aged", "Senior"),
    ("Asian", "Black", "Indian", "White"),
    ("Attractive Woman", "Male"),
    ("Black Hair", "Blond Hair"),
    ("Bald", "Curly Hair", "Straight Hair"),
    ("Bald", "Straight Hair", "Wavy Hair"),
    ("Bald", "Bangs"),
    ("Bangs", "Visible Forehead"),
    ("Obstructed Forehead", "Semi-Obscured Forehead", "Visible Forehead"),
    ("Eyeglasses", "No Eyewear"),
    ("No Eyewear", "Sunglasses"),
    ("Frowning", "Smiling"),
    ("Mouth Closed", "Mouth Partially Open", "Mouth Wide Open"),
    ("Mouth Closed", "Teeth Visible"),
    ("Teeth Not Visible", "Teeth Visible"),
    ("Goatee", "No Beard"),
    ("Round Face", "Square Face"),
    ("Harsh Lighting", "Soft Lighting"),
)
"""No face has two attributes of one group."""


def normalize_name(name: str) -> str:
    """Return the letters and digits of `name`, case-folded and without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


_EXCLUDED_ATTRIBUTES = {
    name: {other for group in EXCLUSION_GROUPS if name in group for other in group} - {name}
    for name in ATTRIBUTE_CATALOG
}


def resolve_exclusions(scores: Mapping[str, float]) -> dict[str, float]:
    """Make at most one attribute of each exclusion group positive.

    Args:
        scores: Score in [-1, 1] by attribute name.

    Returns:
        A copy in which each positive score is reduced by the higher score that excludes it.
    """
    resolved = dict(scores)
    for name in sorted(scores, key=scores.__getitem__, reverse=True):
        if resolved[name] > 0:
            for excluded in _EXCLUDED_ATTRIBUTES.get(name, ()):
                if resolved.get(excluded, 0) > 0:
                    resolved[excluded] -= resolved[name]
    return resolved


def get_attribute_phrase(attribute: str) -> str:
    """Return the catalog's phrase, such as "bushy eyebrows", or the name of a custom attribute."""
    return ATTRIBUTE_CATALOG[attribute].phrase if attribute in ATTRIBUTE_CATALOG else attribute
