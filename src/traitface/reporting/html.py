"""HTML template rendering with autoescaping, and the comparison page."""

from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from traitface.model.model import Model
from traitface.reporting import case_file, regions, text
from traitface.reporting.attributes import select_reasons
from traitface.reporting.crops import FacePictures, encode_reference_region
from traitface.traits.types import format_region
from traitface.verification.results import Comparison

_MAX_LISTED_TRAITS = 20
_BRIEF_REGION_COUNT = 3
# Pixels per canonical unit. The aligned face is 128 units wide.
_BRIEF_SCALE, _PAGE_SCALE, _REPORT_SCALE = 2, 4, 8


def render_template(template: str, package: str = "traitface.reporting", **values: Any) -> Markup:
    """Render a template of `package`, which may extend the templates of `traitface.reporting`."""
    return Markup(_get_environment(package).get_template(template).render(values))


@cache
def _get_environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("traitface.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(text=text, format_region=format_region)
    return environment


def comparison_page(result: Comparison, model: Model, names: tuple[str, str] = ("", "")) -> str:
    """Render a comparison as a self-contained HTML page.

    Args:
        result: The result of `model.verify`.
        model: The model that made `result`.
        names: The captions of the two faces.

    Returns:
        An HTML document that embeds both photographs and loads no other resource. If a photograph was not
        given as a file, or its file has changed since, the document embeds only its aligned face.
    """
    values = _build_comparison_values(result, model, names, _REPORT_SCALE)
    return str(render_template("comparison.html", case_file=case_file, brief=False, is_report=True, **values))


def render_comparison_section(
    result: Comparison, model: Model, names: tuple[str, str], brief: bool = False
) -> Markup:
    """Render a comparison as an HTML fragment. `brief` keeps only the verdict and the strongest evidence."""
    values = _build_comparison_values(result, model, names, _BRIEF_SCALE if brief else _PAGE_SCALE)
    if brief:
        values["region_rows"] = values["region_rows"][:_BRIEF_REGION_COUNT]
    return render_template("comparison_section.html", brief=brief, is_report=False, **values)


def _build_comparison_values(
    result: Comparison, model: Model, names: tuple[str, str], max_scale: int
) -> dict[str, Any]:
    return {
        "result": result,
        "model": model,
        "faces": [
            (side, name, FacePictures(face, model, max_scale))
            for side, name, face in zip("AB", names, result.faces, strict=False)
            if face
            if face
        ],
        "regions": regions,
        "region_rows": regions.build_region_rows(result, model),
        "select_reasons": select_reasons,
        "encode_reference_region": encode_reference_region,
        "top_evidence": result.evidence[:_MAX_LISTED_TRAITS],
    }
