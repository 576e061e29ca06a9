"""Results go to standard output; progress and messages go to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any


def print_json(data: Any) -> None:
    print(json.dumps(data, allow_nan=False), flush=True)


def print_message(message: str) -> None:
    print(escape_unprintable(message), file=sys.stderr)


def escape_unprintable(text: str) -> str:
    """Replace line breaks, terminal escapes and other control characters with backslash escapes."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def show_progress_bar(items: Iterable[Any], description: str, total: int | None) -> Iterable[Any]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    if total == 0:
        return items
    return track(items, escape(escape_unprintable(description)), total, console=Console(stderr=True))
