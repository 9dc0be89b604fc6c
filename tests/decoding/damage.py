"""Good messages with one thing wrong."""

import orjson
from hypothesis import strategies as st

SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=8)
LIKELY = st.sampled_from(
    [0, "0", "", "1e99", "-1m", "Pod", "List", "True", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]
)
VALUES = st.recursive(
    SCALARS | LIKELY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@st.composite
def damaged(draw, messages):
    """A good message with one value, at any depth, replaced."""
    message = orjson.loads(orjson.dumps(draw(st.sampled_from(messages))))
    parent = message
    while True:
        key = draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (parent[key] and isinstance(parent[key], dict | list) and draw(st.integers(0, 4))):
            parent[key] = draw(VALUES)
            return message
        parent = parent[key]
