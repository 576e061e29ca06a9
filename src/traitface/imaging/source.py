"""A reference to an image's file, from which a report decodes the original again."""

from dataclasses import dataclass, field
from pathlib import Path

from traitface.errors import PhotoError
from traitface.imaging.io import DecodedImage, read_image


@dataclass(frozen=True)
class SourceFile:
    """An encoded image. Results hold this instead of pixels, so that they stay small and picklable.

    Attributes:
        name: The name that the image was decoded under; its suffix identifies RAW files.
        location: The absolute path of a regular file, or else the file's content.
        sha256: The checksum of the content that was decoded.
    """

    name: str
    location: Path | bytes = field(repr=False)
    sha256: str

    @classmethod
    def from_image(cls, image: DecodedImage) -> SourceFile | None:
        """Return None if `image` came from an array or a Pillow image."""
        if image.content is None:
            return None
        is_regular_file = image.path is not None and image.path.is_file()
        location = image.path.resolve() if image.path and is_regular_file else image.content
        return cls(image.name, location, image.sha256)

    def read_image(self) -> DecodedImage | None:
        """Decode the file, or return None if it is unreadable or no longer matches `sha256`."""
        try:
            image = read_image(self.location, self.name)
        except PhotoError:
            return None
        return image if image.sha256 == self.sha256 else None
