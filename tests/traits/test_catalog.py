from hypothesis import given
from hypothesis import strategies as st

from traitface.traits.catalog import ATTRIBUTE_CATALOG, EXCLUSION_GROUPS, resolve_exclusions


@given(st.lists(st.floats(-1, 1), min_size=65, max_size=65))
def test_resolve_exclusions_leaves_at_most_one_positive_per_group(values):
    resolved = resolve_exclusions(dict(zip(ATTRIBUTE_CATALOG, values, strict=True)))
    assert all(sum(resolved[name] > 0 for name in group) <= 1 for group in EXCLUSION_GROUPS)
    assert all(-1 <= new <= old for new, old in zip(resolved.values(), values, strict=True))
    assert max(resolved.values()) == max(values)
