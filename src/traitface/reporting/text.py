"""Sentences and table rows that the terminal views and the HTML pages share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from traitface.alignment.quality import Pose
from traitface.model.description import Description
from traitface.model.model import Model
from traitface.reporting.attributes import format_appearance, format_conditions
from traitface.reporting.regions import STRONG_SIMILE_THRESHOLD, format_ratio, select_top_similes
from traitface.traits.catalog import ATTRIBUTE_CATALOG, resolve_exclusions
from traitface.traits.types import format_region, select_confident_attributes
from traitface.utils.formatting import format_count
from traitface.verification.calibration import compute_posterior_probability, format_support_level
from traitface.verification.quality_calibration import QualityCalibration
from traitface.verification.quality_flags import QUALITY_FLAG_DESCRIPTIONS, UNUSABLE
from traitface.verification.results import Comparison

if TYPE_CHECKING:
    from traitface.search.index import Hit

VERDICT_HEADLINES = {"same": "Same person", "different": "Different people", "inconclusive": "Inconclusive"}

_TOP_SIMILES_PER_REGION = 2
_MIN_APPEARANCE_SCORE = 0.5
_MIN_LOG10_LR = 0.02  # smaller ratios round to 1
_REMEDIES = {
    UNUSABLE: ("larger", "sharper"),
    "tiny": ("larger",),
    "blurred": ("sharper",),
    "garbled": ("less compressed",),
    "covered": ("unobstructed",),
    "turned": ("frontal",),
}


def format_likelihood_ratio(result: Comparison) -> str:
    if abs(result.log10_lr) < _MIN_LOG10_LR:
        return "The traits are as likely for one person as for two."
    favored, alternative = ("one person", "two") if result.log10_lr > 0 else ("two people", "one")
    ratio, support = format_ratio(result.log10_lr), format_support_level(result.log10_lr)
    return f"The traits are {ratio} times as likely for {favored} as for {alternative}: {support}."


def _format_relative_ratio(log10_lr: float | None) -> str:
    if log10_lr is None:
        return "This model has no ratio against a close relative, who scores higher than a stranger."
    start = "If the alternative is a parent, child or sibling, the traits are"
    if abs(log10_lr) < _MIN_LOG10_LR:
        return f"{start} as likely for that relative as for one person."
    favored = "one person" if log10_lr > 0 else "that relative"
    return (
        f"{start} {format_ratio(log10_lr)} times as likely for {favored}: {format_support_level(log10_lr)}."
    )


def format_posterior(log10_lr: float, prior: float) -> str:
    probability = format_probability(compute_posterior_probability(log10_lr, prior))
    return f"Probability of one person: {probability}, from a prior of {100 * prior:g}%."


def format_search_summary(hits: Sequence[Hit], gallery_size: int, offset: int = 0) -> str:
    if not hits:
        return f"No {'further ' * bool(offset)}face matches, of {gallery_size:,} searched."
    ranks = f"Results {offset + 1:,} to {offset + len(hits):,}" if offset else f"The best {len(hits):,}"
    summary = f"{ranks} of {format_count(gallery_size, 'face')}."
    if hits[0].verdict:
        match_count = sum(hit.verdict == "same" for hit in hits)
        return (
            f"{summary} {match_count or 'None'} of these {'get' if match_count > 1 else 'gets'} the verdict "
            '"same". Each probability accounts for the number of faces searched.'
        )
    if (fit_count := sum(hit.fits_query for hit in hits)) < len(hits):
        return f"{summary} {fit_count or 'None'} of these {'fit' if fit_count > 1 else 'fits'} the query."
    return summary


def format_hit_score(hit: Hit) -> str:
    return f"{hit.score:z.3f}"


def format_hit_note(hit: Hit) -> str:
    """Return the warning to show beside a hit, or an empty string."""
    if hit.status != "current":
        return f"{hit.status} since indexing"
    return "" if hit.fits_query else "does not fit"


def format_probability(probability: float) -> str:
    if probability > 0.9999:
        return "over 99.99%"
    return "under 0.01%" if probability < 0.0001 else f"{probability:.2%}"


def format_notes(result: Comparison) -> list[str]:
    """Return the sentences that qualify the verdict: face selection, quality flags, relatives, remedies."""
    notes = [
        f"{side} shows {face.faces_found} faces; face {face.number} from the left was compared "
        f"(x={face.box.x:.0f}, y={face.box.y:.0f})."
        for side, face in zip("AB", result.faces, strict=False)
        if face and face.faces_found > 1
    ]
    notes += [
        f"{side} is a template of {format_count(size, 'photograph')}."
        for side, size in zip("AB", result.template_sizes, strict=True)
        if size
    ]
    notes += [
        f"Weaker evidence: the face in {side} {QUALITY_FLAG_DESCRIPTIONS[flag]}."
        for side, flags in zip("AB", result.weaknesses, strict=True)
        for flag in flags
    ]
    if result.verdict == "same":
        notes.insert(0, _format_relative_ratio(result.relative_log10_lr))
    elif result.verdict == "inconclusive":
        notes += [_format_inconclusive_cause(result), _format_remedy(result)]
    return notes


def _format_inconclusive_cause(result: Comparison) -> str:
    if any(UNUSABLE in flags for flags in result.weaknesses):
        return "The result is inconclusive because a face is unusable."
    if result.log10_lr >= 1:
        return (
            f'The score is below the threshold for "same", which at most 1 in '
            f"{1 / result.false_match_rate:,.0f} pairs of different people may pass, "
            "even among people of one age or origin."
        )
    return "In photographs of this quality, both one person and two people can get this score."


def _format_remedy(result: Comparison) -> str:
    requests = []
    for index, flags in enumerate(result.weaknesses):
        adjectives = [adjective for flag in flags for adjective in _REMEDIES.get(flag, ())]
        hidden_regions = [item.region for item in result.regions if not item.visible[index]]
        if adjectives or hidden_regions:
            description = ", ".join(adjectives) or "second"
            request = f"{'an' if description[0] == 'u' else 'a'} {description} photograph of {'AB'[index]}"
            if hidden_regions and UNUSABLE not in flags:
                request += f" that shows the {', '.join(hidden_regions)}"
            requests.append(request)
    default = "another sharp, frontal photograph of either person, at about the age in the other one"
    return f"To settle it, try {', and '.join(requests) or default}."


def format_score_rows(result: Comparison, model: Model) -> list[tuple[str, str]]:
    """Return (label, number) rows for the terms that the regions' contributions leave out, and the sum."""
    remainder = sum(item.contribution for item in result.evidence if item.kind != "simile")
    # The calibration rescales a template's score, so the neutral score does not apply to it.
    neutral = (
        "" if any(result.template_sizes) else f" (neutral at {_compute_neutral_score(result, model):+z.3f})"
    )
    return [
        ("attributes", f"{remainder:+z.3f}"),
        *([("baseline", f"{result.baseline:+z.3f}")] if result.baseline else []),
        (f"score{neutral}", f"{result.score:+z.3f}"),
    ]


def _compute_neutral_score(result: Comparison, model: Model) -> float:
    """Return the score whose likelihood ratio is 1, at this pair's quality if the model predicts that."""
    calibration = model.require_verifier()[1]
    if isinstance(calibration, QualityCalibration) and result.traits:
        return float(calibration.curve.compute_line(model.get_qualities(result.traits)[None])[1][0])
    return calibration.neutral_score


def format_condition_rows(result: Comparison, model: Model) -> list[tuple[str, str]]:
    """Return (side, text) rows with each face's quality score, expression, eyewear and lighting."""
    rows = []
    for side, vector, flags, quality_score in zip(
        "AB", result.traits, result.weaknesses, result.quality_scores, strict=False
    ):
        parts = [] if quality_score is None else [f"quality {format_quality_score(quality_score)}"]
        if UNUSABLE not in flags:
            scores = {
                trait.name: score
                for trait, score in zip(model.traits, vector.scores.tolist(), strict=True)
                if trait.kind == "attribute"
            }
            summary = select_confident_attributes(model.traits, resolve_exclusions(scores))
            parts.append(format_conditions(summary, vector, model))
        rows.append((side, "; ".join(filter(None, parts)) or "none noted"))
    return rows


def format_quality_score(score: float) -> str:
    return f"{score:.0f} of 100"


def format_pose(pose: Pose) -> str:
    return f"yaw {round(pose.yaw)}, pitch {round(pose.pitch)}, roll {round(pose.roll)} degrees"


def _format_custom_attributes(face: Description, model: Model) -> list[str]:
    """List every attribute that a user trained: few labels rarely give it a report threshold."""
    tables = model.card.get("trained_on", [])
    return [
        f"{entry['name']}: {'yes' if score > 0 else 'no'} ({score:+z.2f}); "
        f"{entry['held_out']:.0%} balanced accuracy on {entry['held_out_faces']:,} held-out faces"
        for entry in model.card.get("attributes", [])
        if entry["source"] in tables or entry["name"] not in ATTRIBUTE_CATALOG
        if (score := face.attributes.get(entry["name"])) is not None
    ]


def format_description_rows(face: Description, model: Model) -> list[tuple[str, str]]:
    """Return (label, text) rows for a face's box, pose, quality, attributes and strong similes."""
    box, quality_score = face.box, face.quality.score
    appearance = [name for name in face.summary if face.attributes[name] > _MIN_APPEARANCE_SCORE]
    rows = [
        ("box", f"x={box.x:z.0f} y={box.y:z.0f}, {box.width:.0f} by {box.height:.0f} pixels"),
        ("pose", format_pose(face.pose)),
        ("quality", "" if quality_score is None else format_quality_score(quality_score)),
        ("shows", format_appearance(appearance, face.traits, model) or "no attribute with confidence"),
        ("conditions", format_conditions(face.summary, face.traits, model)),
        *(("custom", text) for text in _format_custom_attributes(face, model)),
        *(("note", f"this face {QUALITY_FLAG_DESCRIPTIONS[flag]}") for flag in face.weaknesses),
    ]
    if sensitive_scores := [
        f"{name} {score:+z.2f}"
        for name, score in face.attributes.items()
        if name in ATTRIBUTE_CATALOG and ATTRIBUTE_CATALOG[name].sensitive
    ]:
        rows.append(("sensitive", ", ".join(sensitive_scores)))
    if UNUSABLE not in face.weaknesses:
        for region, similes in select_top_similes(face.traits, model).items():
            names = [
                f"{person} ({score:+z.2f})"
                for person, score in similes.items()
                if score > STRONG_SIMILE_THRESHOLD
            ]
            if names:
                rows.append(
                    (format_region(region), f"most like {', '.join(names[:_TOP_SIMILES_PER_REGION])}")
                )
    return [(label, text) for label, text in rows if text]
