"""The exceptions that invalid input raises. Each message is one line that names the file and the cause."""

import os
import re
from collections.abc import Sequence
from typing import Self

_MAX_INPUT_LENGTH = 200
_PREFIX_LENGTH = 40
# Base64 that is wrapped into lines (also in a `repr`), or any long run of characters without a space.
_LONG_TOKEN = re.compile(rf"(?:[\w+/-]{{60,76}}(?:\s|\\[rn])+){{3,}}[\w+/=-]*|\S{{{_MAX_INPUT_LENGTH},}}")


class TraitfaceError(Exception):
    """Base class of the errors that the caller's input causes.

    Long input, such as a base64 image passed as a path, is shortened so that it does not reach a log.

    Attributes:
        reason: The message without the `source` prefix.
        source: The name of the file or input that the message starts with, if it was given separately.
    """

    def __init__(self, reason: str = "", *, source: str | None = None) -> None:
        self.reason = _shorten_long_tokens(reason)
        self.source = None if source is None else shorten_input(source)
        super().__init__(self.reason if source is None else f"{self.source}: {self.reason}")

    @classmethod
    def from_read_error(cls, file: object, error: Exception) -> Self:
        return cls(f"cannot be read: {format_error(error)}", source=str(file))

    @classmethod
    def from_write_error(cls, file: object, error: Exception) -> Self:
        return cls(f"cannot be written: {format_error(error)}", source=str(file))


class PhotoError(TraitfaceError):
    """A photograph cannot be read or exceeds a limit."""


class NoFaceError(TraitfaceError):
    """A photograph shows no face, or not the requested one."""

    @classmethod
    def for_image(cls, name: str) -> NoFaceError:
        return cls("no face found", source=name)


class SeveralFacesError(TraitfaceError):
    """A photograph shows several faces and none is dominant."""


class DifferentPeopleError(TraitfaceError):
    """The photographs of an enrollment do not all show one person.

    Attributes:
        indices: The positions, from 0, of the photographs that the message names.
    """

    def __init__(self, reason: str = "", *, indices: Sequence[int] = ()) -> None:
        super().__init__(reason)
        self.indices = tuple(indices)


class TemplateError(TraitfaceError):
    """A template is unreadable, corrupt, in a newer format or from another model."""


class ModelError(TraitfaceError):
    """A model or detector is missing, corrupt or incompatible with the operation."""


class DataError(TraitfaceError):
    """A table, directory or data set cannot be used."""


class SettingError(TraitfaceError, ValueError):
    """An option has an invalid value."""


def format_error(error: Exception) -> str:
    """Format another library's exception as a short phrase."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return _shorten_long_tokens(" ".join(str(error).split())) or type(error).__name__


def shorten_input(text: str) -> str:
    """Return `text` if it is short or a path in an existing directory, and otherwise only a prefix."""
    directory, name = os.path.split(text)
    is_path = len(directory) > _PREFIX_LENGTH and len(name) < 256 and os.path.lexists(directory)
    if len(text) < _MAX_INPUT_LENGTH or is_path or os.path.lexists(text):
        return text
    return f"{' '.join(text[:_PREFIX_LENGTH].split())}... ({len(text):,} characters)"


def _shorten_long_tokens(message: str) -> str:
    return _LONG_TOKEN.sub(lambda match: shorten_input(match[0]), message)
