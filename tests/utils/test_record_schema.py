from dataclasses import dataclass

import pytest

from traitface.utils.record_schema import RecordSchema


@dataclass
class Interval:
    minimum: int
    maximum: int


def test_record_schema_uses_stored_keys_and_order_when_attributes_differ():
    schema = RecordSchema(Interval, {"high": "maximum", "low": "minimum"})
    assert list(schema.to_dict(Interval(1, 2)).items()) == [("high", 2), ("low", 1)]
    assert schema.from_dict({"high": 2, "low": 1}) == Interval(1, 2)


@pytest.mark.parametrize("mapping", [{"low": "low", "high": "maximum"}, {"low": "minimum"}])
def test_record_schema_raises_when_attribute_is_renamed_or_unmapped(mapping):
    with pytest.raises(TypeError, match="schema of Interval"):
        RecordSchema(Interval, mapping)
