"""Encodes model components as JSON, arrays and ONNX files. Decoding builds only the schema's types."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeAliasType, get_args, get_origin, get_type_hints

import numpy as np

from traitface.model.schema import SCHEMA_BY_TAG, TAG_BY_TYPE
from traitface.traits.types import Scorer
from traitface.utils.arrays import Array
from traitface.utils.onnx_model import OnnxModel
from traitface.utils.record_schema import RecordSchema
from traitface.verification.verifiers import Verifier

_get_field_types: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


@dataclass
class ModelSerializer:
    """Encodes and decodes components. `arrays` and `networks` hold the binary data that the JSON names."""

    arrays: dict[str, Array] = field(default_factory=dict)
    networks: dict[str, OnnxModel] = field(default_factory=dict)
    _names_by_id: dict[int, tuple[str, Array]] = field(default_factory=dict)

    def encode(self, component: Any) -> Any:
        if isinstance(component, np.ndarray):
            # Components that share an array store it once.
            name = self._names_by_id.setdefault(id(component), (str(len(self.arrays)), component))[0]
            self.arrays[name] = np.ascontiguousarray(component)
            return {"type": "array", "name": name}
        if isinstance(component, OnnxModel):
            name = f"network-{len(self.networks)}.onnx"
            self.networks[name] = component
            return {"type": "network", "name": name}
        if tag := TAG_BY_TYPE.get(type(component)):
            values = SCHEMA_BY_TAG[tag].to_dict(component)
            return {"type": tag, **{key: self.encode(value) for key, value in values.items()}}
        if isinstance(component, dict):
            return {
                "type": "mapping",
                "items": {name: self.encode(value) for name, value in component.items()},
            }
        if isinstance(component, tuple):
            return [self.encode(item) for item in component]
        return component

    def decode(self, data: Any) -> Any:
        match data:
            case list():
                return tuple(self.decode(item) for item in data)
            case {"type": "array", "name": name}:
                return self.arrays[name]
            case {"type": "network", "name": name}:
                return self.networks[name]
            case {"type": "mapping", "items": items}:
                return {name: self.decode(value) for name, value in items.items()}
            case {"type": tag, **fields}:
                return self.build(SCHEMA_BY_TAG[tag], fields)
        return data

    def build[Record](
        self, schema: RecordSchema[Record], fields: dict[Any, Any], **attributes: Any
    ) -> Record:
        """Decode `fields` into a record. Raises `TypeError` for a field of the wrong type."""
        decoded = {name: self.decode(value) for name, value in fields.items()}
        for name, value in decoded.items():
            if not _matches_type(value, _get_field_types(schema.record_type)[schema.attribute_by_key[name]]):
                raise TypeError(f"wrong type of {name}")
        return schema.from_dict(decoded, **attributes)


@cache  # A model has thousands of fields, and a cold start checks them all.
def _resolve_hint(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    while isinstance(alias := get_origin(hint) or hint, TypeAliasType):
        hint = alias.__value__
    return get_origin(hint) or hint, get_args(hint)


def _matches_type(value: Any, hint: Any) -> bool:
    if type(value) is hint:
        return True
    origin, arguments = _resolve_hint(hint)
    if origin is UnionType:
        return any(_matches_type(value, item) for item in arguments)
    if origin is Literal:
        return value in arguments
    if origin in (Scorer, Verifier):  # `isinstance` rejects protocols.
        return all(hasattr(value, name) for name in vars(origin) if not name.startswith("_"))
    if origin is tuple:
        return type(value) is tuple and all(_matches_type(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_matches_type(item, arguments[1]) for item in value.values())
    return isinstance(value, int | float if origin is float else origin)
