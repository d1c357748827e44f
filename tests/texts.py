"""Texts that are hard to tokenise, for property tests."""

from hypothesis import settings
from hypothesis import strategies as st

TRICKY = [
    *"aAbZ09 _.'’\t\n\x00\x7féÉßİȺẞΣς한국어日本語ｶＡ１ไทย😀",
    "\u200d",
    "\ufe0f",
    "\xa0",
    "\u0301",
]
PIECES = st.one_of(
    st.sampled_from(TRICKY),
    st.characters(exclude_categories=["Cs"]),
    st.text(st.characters(max_codepoint=127), max_size=90),
    st.sampled_from(["the ", "Internationalisation ", "x" * 63, "x" * 64, "!" * 70]),
)
DOCUMENTS = st.lists(st.lists(PIECES, max_size=25).map("".join), min_size=1, max_size=6)
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
