"""Sequences of tensors."""

import numpy as np

from harness import check, model, rand, refused

PIECES = """(float[T,4] x, int64[T] counts) => (y) {{
    shape = Shape(counts)  rounds = Squeeze(shape)  none = SequenceEmpty()
    pieces = Loop<body = b (int64[1] k, bool go, seq(float[]) before) => (bool on, seq(float[]) after) {{
        on = Identity(go)  row = Gather(x, k)  count = Gather(counts, k)
        size = Concat<axis=0>(count, four)  piece = Expand(row, size)  after = SequenceInsert(before, piece)
    }}>(rounds, yes, none)
    y = {} }}"""


def test_pieces_of_unequal_length_are_joined():
    x, counts = rand(5, 4), np.int64([2, 0, 3, 1, 4])
    case = model(PIECES.format("ConcatFromSequence<axis=0>(pieces)"), four=[4], yes=True)
    check(case, inputs={"x": x, "counts": counts}, expected=[np.repeat(x, counts, 0)])
    case = model(PIECES.format("SequenceAt(pieces, first)"), four=[4], yes=True, first=0)
    refused(case, match=r"can only be joined.*\[unsupported\]")
