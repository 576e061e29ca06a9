# The hooks run the tools of the active environment, which the extra `dev` installs.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --force-exclude
        language: unsupported
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: unsupported
        types_or: [python, markdown]
      - id: mypy
        name: mypy
        entry: mypy
        language: unsupported
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
      - id: lint-imports
        name: lint-imports
        entry: lint-imports
        language: unsupported
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
