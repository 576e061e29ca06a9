"""Terminal views of comparisons, descriptions and search results."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from traitface.cli.output import escape_unprintable
from traitface.model.description import Description
from traitface.model.model import Model
from traitface.reporting.attributes import select_reasons
from traitface.reporting.regions import CORRELATION_NOTE, RegionRow, build_region_rows, has_region_ratios
from traitface.reporting.text import (
    VERDICT_HEADLINES,
    format_condition_rows,
    format_description_rows,
    format_hit_note,
    format_hit_score,
    format_likelihood_ratio,
    format_notes,
    format_posterior,
    format_probability,
    format_score_rows,
    format_search_summary,
)
from traitface.utils.formatting import format_count
from traitface.verification.results import Comparison

if TYPE_CHECKING:
    from traitface.people.catalog import Person
    from traitface.people.faces import PersonFace
    from traitface.search.index import Hit


_MATCH_COLOR, _NON_MATCH_COLOR = "deep_sky_blue3", "dark_orange3"
_VERDICT_STYLES = {
    "same": f"bold {_MATCH_COLOR}",
    "different": f"bold {_NON_MATCH_COLOR}",
    "inconclusive": "bold",
}
_MAX_BAR_WIDTH = 5


def print_line(text: str = "", style: str = "") -> None:
    Console(highlight=False).print(Text(escape_unprintable(text), style))


def print_table(rows: Iterable[Sequence[str | Text]], headings: Sequence[str] = ()) -> None:
    table = Table(*headings, box=None, show_header=bool(headings), padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*(Text(escape_unprintable(cell)) if isinstance(cell, str) else cell for cell in row))
    Console(highlight=False).print(table)


def print_comparison(result: Comparison, model: Model) -> None:
    print_line(VERDICT_HEADLINES[result.verdict], _VERDICT_STYLES[result.verdict])
    for line in (
        format_likelihood_ratio(result),
        format_posterior(result.log10_lr, result.prior),
        *format_notes(result),
    ):
        print_line(line)
    if region_rows := build_region_rows(result, model):
        print_line()
        _print_regions(region_rows, result, model)
    for title, supports_match, style in (("For", True, _MATCH_COLOR), ("Against", False, _NON_MATCH_COLOR)):
        reasons = [reason.text for reason in select_reasons(result, model, supports_match)]
        reasons += [row.resemblance for row in region_rows if row.resemblance and supports_match]
        if reasons:
            print_line()
            print_line(title, f"bold {style}")
            print_table([reason] for reason in reasons)
    if condition_rows := format_condition_rows(result, model):
        print_line()
        print_line("Conditions (not evidence of identity)", "bold")
        print_table(condition_rows)


def _print_regions(rows: Sequence[RegionRow], result: Comparison, model: Model) -> None:
    score_rows = format_score_rows(result, model)
    if has_region_ratios(result):
        print_table(
            ((row.label, _render_bar(row.bar_fraction), row.summary, row.rarity) for row in rows),
            ("region", "", "likelihood ratio", "closer together than to"),
        )
        print_table([[Text(CORRELATION_NOTE, "dim")], [Text(" ".join(score_rows[-1]), "dim")]])
    else:
        cells = [(row.label, _render_bar(row.bar_fraction), f"{row.contribution:+z.3f}") for row in rows]
        print_table([*cells, *((label, "", number) for label, number in score_rows)])


def _render_bar(fraction: float) -> Text:
    """Draw a bar to the left or right of an axis, for `fraction` in [-1, 1]."""
    block = "█" if Console().encoding.startswith("utf") else "#"
    bar = block * round(abs(fraction) * _MAX_BAR_WIDTH)
    left, right = ("", bar) if fraction > 0 else (bar, "")
    return Text.assemble(
        (left.rjust(_MAX_BAR_WIDTH), _NON_MATCH_COLOR),
        ("|", "dim"),
        (right.ljust(_MAX_BAR_WIDTH), _MATCH_COLOR),
    )


def print_description(title: str, face: Description, model: Model) -> None:
    print_line(f"{title}, page {face.page}" if face.page else title, "bold")
    print_table((Text(label, "dim"), text) for label, text in format_description_rows(face, model))
    print_line()


def print_hits(hits: Sequence[Hit], gallery_size: int, offset: int = 0) -> None:
    print_line(format_search_summary(hits, gallery_size, offset))
    rows: list[Sequence[str | Text]] = []
    for hit in hits:
        cells = [format_hit_score(hit)]
        if hit.verdict and hit.probability is not None:
            cells += [hit.verdict, format_probability(hit.probability)]
        path = _fold_path(hit.path)
        if note := format_hit_note(hit):
            path.append(f" ({note})", _NON_MATCH_COLOR)
        rows.append((*("-" if hit.status == "changed" else cell for cell in cells), str(hit.number), path))
    if rows:
        print_table(
            rows, ("score", *(("verdict", "probability") if hits[0].verdict else ()), "face", "photograph")
        )


def print_people(entries: Iterable[tuple[Person, Sequence[PersonFace]]], root: Path) -> None:
    rows = (
        (
            str(person.id),
            person.name or "",
            f"{person.face_count:,}",
            _fold_path(faces[0].path.relative_to(root)) if faces else "",
        )
        for person, faces in entries
    )
    print_table(rows, ("ID", "name", "faces", "example"))


def print_person_faces(person: Person, faces: Sequence[PersonFace]) -> None:
    print_line(f"{person.label}: {format_count(person.face_count, 'face')}, the doubtful ones first", "bold")
    rows = (("yes" if face.confirmed else "", str(face.number), _fold_path(face.path)) for face in faces)
    print_table(rows, ("confirmed", "face", "photograph"))


def _fold_path(path: Path) -> Text:
    return Text(escape_unprintable(str(path)), overflow="fold")
