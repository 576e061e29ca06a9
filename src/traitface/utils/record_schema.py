"""The mapping between the keys of a stored record and the attributes of its Python class."""

from collections.abc import Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any


@dataclass(frozen=True)
class RecordSchema[Record]:
    """Maps stored keys, which never change, to attribute names, which may.

    Attributes:
        record_type: A dataclass or named tuple.
        attribute_by_key: The attribute name for each stored key, in stored order.
        unstored_attributes: Constructor parameters that the caller supplies when loading.

    Raises:
        TypeError: The attribute names are not exactly the constructor's parameters. Schemas are module
            constants, so a field that is renamed without its schema fails on import.
    """

    record_type: type[Record]
    attribute_by_key: Mapping[str, str]
    unstored_attributes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        expected = sorted(signature(self.record_type).parameters)
        actual = sorted([*self.attribute_by_key.values(), *self.unstored_attributes])
        if actual != expected:
            raise TypeError(
                f"the schema of {self.record_type.__name__} names the attributes {actual}, but the class has "
                f"{expected}; update the attribute names and keep the stored keys"
            )

    def to_dict(self, record: Record) -> dict[str, Any]:
        """Return the record's values by stored key, in stored order."""
        return {key: getattr(record, attribute) for key, attribute in self.attribute_by_key.items()}

    def from_dict(self, values: Mapping[str, Any], **unstored_values: Any) -> Record:
        """Construct a record from its values by stored key. An unknown key raises `KeyError`."""
        arguments = {self.attribute_by_key[key]: value for key, value in values.items()}
        return self.record_type(**arguments, **unstored_values)
