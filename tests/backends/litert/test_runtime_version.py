"""--runtime-version gives older operators or a refusal."""

import numpy as np

from harness import check, convert, model, rand, refused, single


def test_an_older_runtime_gets_older_operators_or_a_refusal():
    assert "GELU" not in check(single("Gelu", rand(9)), "--runtime-version", "2.8").ops
    assert "GELU" in convert(single("Gelu", rand(9)), "--runtime-version", "2.9.1").ops
    grouped = single("Conv", rand(1, 4, 3, 3), rand(4, 2, 1, 1), group=2)
    assert check(grouped, "--runtime-version", "2.8").ops["CONV_2D"] == 2
    refused(
        single("Atan", rand(3)),
        "--runtime-version",
        "2.9",
        match="ATAN2 needs runtime version 2.10",
    )
    refused(grouped, "--runtime-version", "new", match="from 2.5 on")


def test_the_runtime_version_is_held_against_what_lowering_leaves():
    # The RELABEL after the QUANTIZE becomes a CAST of version 3.
    case = model(
        "(float[4] x) => (y) { q = QuantizeLinear(x, s, z)  y = Add(q, q) }", s=0.1, z=np.int8(0)
    )
    message = refused(case, "--runtime-version", "2.5", match=r"CAST needs runtime version 2\.8")
    assert "RELABEL" not in message
    check(case, "--runtime-version", "2.8")
