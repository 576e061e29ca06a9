"""An enrolled person's template, and its byte format."""

import math
import struct
import zlib
from dataclasses import astuple, dataclass, field

from traitface.alignment.quality import FaceQualityMetadata, Pose, Quality
from traitface.errors import TemplateError

TEMPLATE_SIGNATURE = b"TFtp"
TEMPLATE_SUFFIX = ".tft"
TEMPLATE_FORMAT = 1
MAX_TEMPLATE_BYTES = 65_536

# Every format starts with the signature and its version, and ends with the checksum.
_HEADER = struct.Struct("<4sH8sH?9f")
_CHECKSUM_SIZE = 4
_MIN_SIZE = len(TEMPLATE_SIGNATURE) + 2 + _CHECKSUM_SIZE


@dataclass(frozen=True)
class Template:
    """One person's traits from one or more photographs. It holds no pixels, but it is biometric data.

    Attributes:
        fingerprint: The fingerprint of the model that made it. No other model can compare it.
        photo_count: The number of enrolled photographs.
        has_sensitive: Whether `payload` includes the scores of sensitive attributes.
        coherence: The length of the mean of the photographs' unit vectors; 1 for a single photograph.
        metadata: The pose and image quality of the best photograph.
        payload: The encoded trait scores.
    """

    fingerprint: str
    photo_count: int
    has_sensitive: bool = field(repr=False)
    coherence: float = field(repr=False)
    metadata: FaceQualityMetadata = field(repr=False)
    payload: bytes = field(repr=False)

    def to_bytes(self) -> bytes:
        """Return the content of a `.tft` file. With the built-in models it has at most 2,000 bytes."""
        quality = self.metadata.quality
        content = _HEADER.pack(
            TEMPLATE_SIGNATURE,
            TEMPLATE_FORMAT,
            bytes.fromhex(self.fingerprint),
            self.photo_count,
            self.has_sensitive,
            self.coherence,
            *astuple(self.metadata.pose),
            quality.face_height,
            quality.bits_per_pixel or 0,
            quality.sharpness,
            quality.contrast,
        )
        return content + self.payload + _compute_checksum(content + self.payload)

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview, name: str = "the template") -> Template:
        """Parse the result of `to_bytes`. Error messages start with `name`.

        Raises:
            TemplateError: `data` is not a template, is corrupt, or has a newer format.
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TemplateError(f"expected bytes, got {type(data).__name__}", source=name)
        data = bytes(data[: MAX_TEMPLATE_BYTES + 1])
        if not data.startswith(TEMPLATE_SIGNATURE):
            raise TemplateError("not a traitface template", source=name)
        content, checksum = data[:-_CHECKSUM_SIZE], data[-_CHECKSUM_SIZE:]
        if not _MIN_SIZE <= len(data) <= MAX_TEMPLATE_BYTES:
            raise TemplateError("corrupt: its length is invalid", source=name)
        (version,) = struct.unpack_from("<H", content, len(TEMPLATE_SIGNATURE))
        if checksum != _compute_checksum(content):
            raise TemplateError("corrupt: its checksum does not match", source=name)
        if version != TEMPLATE_FORMAT:
            raise TemplateError(
                f"has format {version}, but this traitface reads format {TEMPLATE_FORMAT}; upgrade traitface",
                source=name,
            )
        if len(content) < _HEADER.size:
            raise TemplateError("corrupt: its header is incomplete", source=name)
        _, _, fingerprint, photo_count, has_sensitive, *values = _HEADER.unpack_from(content)
        coherence, *pose, face_height, bits_per_pixel, sharpness, contrast = values
        is_in_range = photo_count > 0 and 0 < coherence <= 1 and face_height > 0 and bits_per_pixel >= 0
        if not (is_in_range and all(map(math.isfinite, values))):
            raise TemplateError("corrupt: its header has a value out of range", source=name)
        metadata = FaceQualityMetadata(
            Pose(*pose), Quality(face_height, bits_per_pixel or None, sharpness, contrast)
        )
        return cls(
            fingerprint.hex(), photo_count, has_sensitive, coherence, metadata, content[_HEADER.size :]
        )


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_SIZE, "little")
