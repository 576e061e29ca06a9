"""Indexing that also updates the index's people."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path

from traitface.people.catalog import People
from traitface.people.vectors import has_unit_vectors
from traitface.people.xmp_import import import_xmp_names
from traitface.search import builder


def update_people(index: Path, report: builder.IndexReport) -> None:
    """Import XMP names, and if the index has been clustered before, cluster its new faces."""
    people = People(index)
    report.imported_names, errors = import_xmp_names(people)
    report.bad = errors | report.bad
    with people.database.transaction(read_only=True) as connection:
        (revision,) = connection.execute("SELECT clustered_revision FROM settings").fetchone()
    if revision not in (None, people.table.manifest.revision) and has_unit_vectors(people.index.model):
        people.cluster()


def _add_people_update[**Parameters](
    build: Callable[Parameters, builder.IndexReport],
) -> Callable[Parameters, builder.IndexReport]:
    @wraps(build)
    def build_and_update(*args: Parameters.args, **kwargs: Parameters.kwargs) -> builder.IndexReport:
        report = build(*args, **kwargs)
        update_people(Path(inspect.signature(build).bind(*args, **kwargs).arguments["out"]), report)
        return report

    return build_and_update


build_index = _add_people_update(builder.build_index)
