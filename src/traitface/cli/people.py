"""The `people` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from traitface.cli.options import JsonOption, PhotosArgument
from traitface.cli.output import print_json, print_message
from traitface.utils.formatting import format_count

if TYPE_CHECKING:
    from traitface.people.catalog import People, Person

app = Typer(help="Group an index's faces by person, and name and correct the groups.", no_args_is_help=True)

IndexArgument = Annotated[Path, Argument(help="A directory that `index` wrote.")]
PersonArgument = Annotated[str, Argument(help="A person's ID or name.")]
FaceOption = Annotated[
    int | None, Option(metavar="N", help="Which face of each photograph, from the left, if it has several.")
]


@app.command("cluster")
def cluster_faces(
    index: IndexArgument,
    rebuild: Annotated[
        bool, Option("--rebuild", help="Also regroup the people who have no name and no corrections.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Group the unassigned faces by person. Existing people keep their IDs."""
    from traitface.reporting.people import serialize_cluster_report

    report = _open_people(index).cluster(rebuild=rebuild)
    if as_json:
        return print_json(serialize_cluster_report(report))
    print_message(
        f"{index} shows {report.person_count:,} {'person' if report.person_count == 1 else 'people'} "
        f"({report.new_person_count:,} new) in {format_count(report.face_count, 'face')}: "
        f"{report.changed_face_count:,} changed, {report.unassigned_count:,} too poor to assign."
    )


@app.command("list")
def list_people(
    index: IndexArgument,
    person: Annotated[str | None, Argument(help="List this person's faces, the doubtful ones first.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the people, or the faces of one person."""
    from traitface.cli.views import print_people, print_person_faces
    from traitface.reporting.people import serialize_person

    people = _open_people(index)
    if person is not None:
        entry = people.get_person(person), people.list_faces(person, doubtful_first=True)
        return print_json(serialize_person(*entry)) if as_json else print_person_faces(*entry)
    if not people.list_people():
        return print_message(f"{index} has no people; `traitface people cluster` groups its faces.")
    if not as_json:
        return print_people(people.iter_people_with_faces(), people.table.root)
    for entry in people.iter_people_with_faces():
        print_json(serialize_person(*entry))


@app.command("name")
def name_person(
    index: IndexArgument,
    person: PersonArgument,
    name: Annotated[str, Argument(help='The new name, or "" to remove the name.')],
    as_json: JsonOption = False,
) -> None:
    """Name or rename a person."""
    people = _open_people(index)
    _print_person(people, people.set_name(person, name or None), as_json)


@app.command("merge")
def merge_people(
    index: IndexArgument,
    person: PersonArgument,
    others: Annotated[list[str], Argument(help="The people whose faces PERSON receives.")],
    as_json: JsonOption = False,
) -> None:
    """Merge people into the first one."""
    people = _open_people(index)
    _print_person(people, people.merge(person, *others), as_json)


@app.command("assign")
def assign_faces(
    index: IndexArgument,
    person: Annotated[str, Argument(help="A person's ID or name. A new name creates a person.")],
    photos: PhotosArgument,
    face: FaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Confirm that faces are this person."""
    people = _open_people(index)
    _print_person(
        people, people.assign(person, [people.find_face(photo, face).id for photo in photos]), as_json
    )


@app.command("unassign")
def unassign_faces(
    index: IndexArgument,
    person: PersonArgument,
    photos: PhotosArgument,
    face: FaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record that faces are not this person."""
    people = _open_people(index)
    _print_person(
        people, people.unassign(person, [people.find_face(photo, face).id for photo in photos]), as_json
    )


@app.command("undo")
def undo_change(index: IndexArgument, as_json: JsonOption = False) -> None:
    """Revert the last change. Repeat it to revert earlier ones."""
    description = _open_people(index).undo()
    print_json({"undone": description}) if as_json else print_message(f"Undone: {description}.")


@app.command("forget")
def forget_person(index: IndexArgument, person: PersonArgument, as_json: JsonOption = False) -> None:
    """Erase a person's name and faces from the index. This cannot be undone."""
    forgotten = _open_people(index).forget(person)
    if as_json:
        return print_json({"id": forgotten.id, "erased_faces": forgotten.face_count})
    print_message(
        f"Erased person {forgotten.id} and {format_count(forgotten.face_count, 'face')} from {index}. "
        "The photographs and their XMP sidecars are unchanged."
    )


@app.command("export-xmp")
def export_sidecars(index: IndexArgument, as_json: JsonOption = False) -> None:
    """Write the names as face regions to XMP sidecars. Photographs are never changed."""
    from traitface.people.xmp_export import export_xmp

    report = export_xmp(_open_people(index))
    for path, reason in report.bad.items():
        print_message(f"traitface: {path}: {reason}")
    if as_json:
        print_json({"written": report.written, "unchanged": report.unchanged, "bad": report.bad})
    else:
        print_message(
            f"Wrote {format_count(report.written, 'sidecar')}: {report.unchanged:,} more were up to date, "
            f"{len(report.bad):,} had errors."
        )
    if report.bad:
        raise Exit(2)


def _open_people(index: Path) -> People:
    from traitface.people.catalog import open_people

    return open_people(index)


def _print_person(people: People, person: Person, as_json: bool) -> None:
    from traitface.reporting.people import serialize_person

    if as_json:
        return print_json(serialize_person(person, people.list_faces(person.id)))
    name = f" ({person.name})" if person.name else ""
    print_message(f"Person {person.id}{name} has {format_count(person.face_count, 'face')}.")
