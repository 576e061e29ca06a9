"""The command tree. Commands import their dependencies when they run, which keeps `--help` fast."""

from typing import Annotated

from typer import Exit, Option, Typer

from traitface.cli import annotate, enroll, evaluate, people, rebuild, search, serve, train, verify

app = Typer(
    help="Tell whether two photographs show the same person, and why.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"traitface {version('traitface')}", flush=True)
        raise Exit


@app.callback()
def _parse_global_options(
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    from traitface.utils.process import configure_process

    configure_process()


for command in (
    verify.demo,
    verify.verify,
    verify.describe,
    enroll.enroll,
    search.index,
    search.search,
    serve.serve,
    annotate.label,
    annotate.study,
):
    app.command()(command)
app.command("pairs")(evaluate.build_pairs)
for recipe in (rebuild.paper, rebuild.default, rebuild.detector):
    train.app.command()(recipe)
app.add_typer(people.app, name="people")
app.add_typer(train.app, name="train")
app.add_typer(evaluate.app, name="evaluate")
