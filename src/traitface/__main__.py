from traitface.cli.main import run

run()
