"""The facts that only the full report states: imaging conditions, provenance and limits."""

from datetime import datetime
from importlib.metadata import version

from traitface.model.model import Model
from traitface.reporting.text import format_pose, format_quality_score
from traitface.verification.quality_flags import AGE_FLAGS, QUALITY_FLAG_DESCRIPTIONS
from traitface.verification.results import Comparison


def format_face_facts(result: Comparison, index: int) -> list[tuple[str, str]]:
    """Return (label, text) rows for the file and the imaging conditions of `result.faces[index]`."""
    if (face := result.faces[index]) is None:
        return []
    x, y, width, height = face.box.to_int_list()
    position = f"{face.number} of {face.faces_found}" + (f", on page {face.page}" if face.page else "")
    rows = [
        ("SHA-256", face.source.sha256 if face.source else "none: the image was not given as a file"),
        ("face", f"{position}; x={x} y={y}, {width} by {height} pixels"),
    ]
    if result.traits:
        metadata = result.traits[index].metadata
        quality = metadata.quality
        rows.append(("pose", format_pose(metadata.pose)))
        rows.append(("image", f"sharpness {quality.sharpness:.2f}, contrast {quality.contrast:.0f}"))
    if (score := result.quality_scores[index]) is not None:
        rows.append(("quality", format_quality_score(score)))
    return [*rows, ("flags", ", ".join(result.weaknesses[index]) or "none")]


def format_method_facts(result: Comparison, model: Model) -> list[tuple[str, str]]:
    return [
        ("date", datetime.now().astimezone().isoformat(" ", "seconds")),
        ("software", f"traitface {version('traitface')}"),
        ("model", f"{model.name} ({model.fingerprint})"),
        ("calibration", _format_calibration_population(model)),
        (
            "threshold",
            f"“Same person” is set for at most one false match in {1 / result.false_match_rate:,.0f} "
            "pairs of different people.",
        ),
    ]


def _format_calibration_population(model: Model) -> str:
    sources = ", ".join(model.card.get("trained_on", [])) or "not recorded"
    if "calibration" in model.card or "verifier" in model.card:
        return f"Fitted or adapted to the user's own pairs. The model's data, in order of use: {sources}."
    return f"People held out from training, mostly adults in web photographs. The model's data: {sources}."


def format_limits(result: Comparison) -> list[str]:
    """Return the limits of this pair, and then those of any pair."""
    limits = [
        f"The face in {side} {QUALITY_FLAG_DESCRIPTIONS[flag]}."
        for side, flags in zip("AB", result.weaknesses, strict=True)
        for flag in flags
    ]
    if any(AGE_FLAGS.intersection(flags) for flags in result.weaknesses):
        limits.append("A child's face changes with age, so photographs taken years apart may not match.")
    if hidden_regions := [item.region for item in result.regions if not all(item.visible)]:
        limits.append(f"Not visible in both photographs, so not compared: {', '.join(hidden_regions)}.")
    if result.log10_lr > 0:
        limits += [
            "The leading ratio assumes that the alternative is an unrelated person. Relatives score higher, "
            "and identical twins cannot be told apart.",
            "If this pair came from a search of many faces, the prior must be lowered to match.",
        ]
    else:
        limits.append("Many years between the photographs, make-up or surgery can lower one person's score.")
    return [
        *limits,
        "The ratio holds for people and photographs like those of the calibration, and is capped at what "
        "the number of calibration pairs supports.",
        "The result is not proof of identity. traitface does not detect edited, morphed or generated images.",
    ]
