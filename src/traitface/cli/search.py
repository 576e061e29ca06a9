"""The commands `index` and `search`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from traitface.cli.options import DetectorOption, IndexModelOption, JsonOption, validate_output_file
from traitface.cli.output import print_json, print_message
from traitface.errors import SettingError
from traitface.utils.filesystem import write_html
from traitface.utils.formatting import format_count, format_list


def index(
    directory: Annotated[Path, Argument(help="A directory of photographs, with any subdirectories.")],
    out: Annotated[Path, Option(metavar="INDEX", help="A new directory, or an index to bring up to date.")],
    exclude: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Leave out matching paths; may be repeated. The index remembers it."),
    ] = None,
    clear_exclude: Annotated[
        bool, Option("--clear-exclude", help="Discard the remembered --exclude patterns.")
    ] = False,
    sensitive: Annotated[
        bool, Option("--sensitive", help="Also store the five sensitive attributes.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster; `local` starts one here.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_DIRECTORY",
            help="By default, the index's model, or `default`. Another model migrates an existing index.",
        ),
    ] = None,
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Describe every face in a directory. Run it again after files are added, changed, moved or removed."""
    from traitface.people.indexing import build_index
    from traitface.reporting.serializers import serialize_index_report

    report = build_index(
        directory,
        out,
        model=model,
        detector=detector,
        sensitive=sensitive,
        exclude=exclude or (),
        clear_exclude=clear_exclude,
        ray=ray,
    )
    for path, reason in report.bad.items():
        print_message(f"traitface: {path}: {reason}")
    if as_json:
        return print_json(serialize_index_report(report))
    print_message(
        f"{out} holds {format_count(report.faces, 'face')} from {format_count(report.photos, 'photograph')}: "
        f"{report.described:,} described, {report.unchanged:,} unchanged, {report.moved:,} moved, "
        f"{report.removed:,} removed, {len(report.bad):,} unreadable."
    )
    if report.imported_names:
        print_message(f"Named {format_count(report.imported_names, 'face')} from XMP face regions.")
    if report.skipped:
        counts = [
            f"{count:,} {extension or 'without extension'}" for extension, count in report.skipped.items()
        ]
        print_message(f"Skipped {format_count(report.other_files, 'other file')}: {format_list(counts)}.")
    if report.excluded:
        print_message(
            f"Excluded {format_count(report.excluded, 'path')}: recycle bins, thumbnail caches or --exclude."
        )


def search(
    index: Annotated[Path, Argument(help="A directory that `index` wrote.")],
    query: Annotated[str, Argument(help='Such as "smiling woman with glasses, no hat".')] = "",
    like: Annotated[
        list[str] | None,
        Option(metavar="PHOTO", help="Rank by similarity to this face or template; repeatable."),
    ] = None,
    face: Annotated[
        list[int] | None, Option(metavar="N", help="Which face of PHOTO, from the left; one for each --like.")
    ] = None,
    person: Annotated[
        str | None, Option(metavar="NAME", help="Rank by similarity to this person's faces; a name or an ID.")
    ] = None,
    matches: Annotated[
        bool,
        Option("--matches", help='Only faces that fit the query and, with --like, get the verdict "same".'),
    ] = False,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="How many faces to show: 20, or all with --matches.")
    ] = None,
    offset: Annotated[int, Option(metavar="N", min=0, help="Skip this many faces, for paging.")] = 0,
    prior: Annotated[float, Option(help="The probability that the person is in the index at all.")] = 0.5,
    sheet: Annotated[
        Path | None,
        Option(metavar="FILE.html", callback=validate_output_file, help="Also write a contact sheet."),
    ] = None,
    words: Annotated[bool, Option("--words", help="List the words that a query can use, and exit.")] = False,
    model: IndexModelOption = None,
    detector: DetectorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find faces by description, by similarity to a photograph, or both."""
    from traitface.cli.views import print_hits
    from traitface.reporting.serializers import serialize_hit
    from traitface.search.index import DEFAULT_HIT_COUNT, open_index

    if words:
        return _print_query_words(index, as_json)
    if person is not None and (like or face):
        raise SettingError("give either --person or --like and --face, not both")
    opened_index = open_index(index, model, detector)
    top = top or (None if matches else DEFAULT_HIT_COUNT)
    if person is None:
        search_index = partial(opened_index.search, query, like=like, face=face)
    else:
        from traitface.people.catalog import People

        search_index = partial(People(opened_index).search, person, query)
    hits = search_index(top=top, offset=offset, matches=matches, prior=prior)
    if sheet:
        from traitface.reporting.contact_sheet import render_contact_sheet_page

        title = ", ".join(filter(None, (query, person, *(f"like {Path(path).name}" for path in like or ()))))
        write_html(sheet, render_contact_sheet_page(hits, title, len(opened_index), offset))
    if not as_json:
        return print_hits(hits, len(opened_index), offset)
    for hit in hits:
        print_json(serialize_hit(hit))


def _print_query_words(index: Path, as_json: bool) -> None:
    from traitface.cli.views import print_line
    from traitface.search.query import list_query_words
    from traitface.search.storage import IndexManifest

    manifest = IndexManifest.read(index)
    words = list_query_words(manifest.attributes, manifest.misnamed_attributes)
    print_json(words) if as_json else print_line(", ".join(words))
