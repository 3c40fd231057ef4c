"""Hypothesis strategies that damage a file."""

from hypothesis import strategies as st


@st.composite
def damaged(draw, data, pieces=None):
    """`data` with a few runs of bytes overwritten, removed or inserted."""
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        new = draw(st.binary(max_size=2) if pieces is None else st.sampled_from(pieces))
        data[at : at + draw(st.sampled_from([len(new), len(new), len(new), 0, 1, 6]))] = new
    return bytes(data)
