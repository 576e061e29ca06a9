"""The stored layout of an index: the keys of `_index.json`, and the Parquet columns and struct fields.

Each mapping is from stored key to Python attribute. Changing a stored key needs a new format version.
"""

import numpy as np
import pyarrow as pa

from traitface.alignment.quality import Pose, Quality
from traitface.utils.arrays import Int8Array
from traitface.utils.record_schema import RecordSchema

FORMAT_VERSION = 2

# `_index.json` also holds "format" and "checksum".
MANIFEST_ATTRIBUTE_BY_KEY = {
    "folder": "root_directory",
    "model": "model",
    "fingerprint": "fingerprint",
    "sensitive": "sensitive",
    "attributes": "attributes",
    "similes": "similes",
    "parts": "shard_sizes",
    # Since format 2:
    "model_directory": "model_directory",
    "code_count": "code_count",
    "revision": "revision",
    "exclude": "exclude_patterns",
    "misnamed_attributes": "misnamed_attributes",
}

POSE_SCHEMA = RecordSchema(Pose, {"yaw": "yaw", "pitch": "pitch", "roll": "roll", "confidence": "confidence"})
QUALITY_SCHEMA = RecordSchema(
    Quality,
    {
        "face_height": "face_height",
        "bits_per_pixel": "bits_per_pixel",
        "sharpness": "sharpness",
        "contrast": "contrast",
    },
    ("score", "components", "retake_reason"),
)

# A shard has these columns, one float32 column for each attribute, "similes", and those of FILE_SCHEMA.
FACE_DETAILS_SCHEMA = pa.schema(
    {
        "path": pa.large_string(),
        "number": pa.int16(),
        "box": pa.list_(pa.int32(), 4),
        "confidence": pa.float32(),
        "pose": pa.struct(dict.fromkeys(POSE_SCHEMA.attribute_by_key, pa.float32())),
        "quality": pa.struct(dict.fromkeys(QUALITY_SCHEMA.attribute_by_key, pa.float32())),
        "weaknesses": pa.list_(pa.string()),
        "page": pa.int16(),  # since format 2
    }
)

# Since format 2.
FILE_SCHEMA = pa.schema({"content_hash": pa.large_string(), "file_signature": pa.list_(pa.int64())})


def pack_simile_codes(codes: Int8Array, as_binary: bool) -> pa.Array:
    """Convert codes of shape (N, C) to the column "similes".

    A list suits codes that are scores. Fixed-size binary is several times faster to read.
    """
    count, length = codes.shape
    if as_binary:
        return pa.Array.from_buffers(pa.binary(length), count, [None, pa.py_buffer(codes.tobytes())])
    return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * length, codes.ravel())


def unpack_simile_codes(column: pa.ChunkedArray) -> Int8Array:
    """Return the codes of all rows of the column "similes", as one flat array."""
    array = column.combine_chunks()
    if pa.types.is_fixed_size_binary(array.type):
        length = array.type.byte_width
        return np.frombuffer(array.buffers()[1] or b"", np.int8, len(array) * length, array.offset * length)
    return np.asarray(array.flatten())
