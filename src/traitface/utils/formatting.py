"""Counts and lists formatted for messages."""

from collections.abc import Sequence

MAX_LISTED_ITEMS = 100


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_list(items: Sequence[str], separator: str = ", ") -> str:
    """Join the first `MAX_LISTED_ITEMS` items and count the others."""
    omitted_count = len(items) - MAX_LISTED_ITEMS
    return separator.join(items[:MAX_LISTED_ITEMS]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )
