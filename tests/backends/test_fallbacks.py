"""What an accelerator leaves to the CPU is listed."""

import numpy as np
import pytest

from harness import Builder, check, convert, model, rand
from harness.cures import on_int8


@pytest.mark.parametrize("target", ["gpu", "edgetpu"])
def test_accelerators_get_low_ranks_and_a_list_of_fallbacks(target):
    g = Builder()
    x = g.Add(g.input("x", [2, 3, 2, 3, 2]), rand(3, 1, 1, 2))
    file = check(g.model(g.ArgMin(x, axis=1, name="least")), "--target", target)
    file.assert_warns(
        "'least' .ArgMin.: ARG_MIN, with .* runs on the CPU: the accelerator has no such"
    )
    for name, operator, subgraph in file.operators:
        assert name in ("RESHAPE", "CAST") or len(subgraph.tensors[operator.outputs[0]].shape) <= 4


@pytest.mark.parametrize("target", ["gpu", "edgetpu", "ethos-u"])
def test_warnings_name_only_operators_of_the_file(target):
    case = model(
        "(float[4] x) => (y) { q = QuantizeLinear(x, s, z)  y = Add(q, q) }", s=0.1, z=np.int8(0)
    )
    file = convert(case, "--target", target)
    assert "runs_on_cpu" in file.stderr
    assert "RELABEL" not in file.stderr


def test_the_batch_of_a_transposed_convolution_is_that_of_its_image():
    def warnings(batch):
        case = on_int8(f"{batch},4,4,4", "b = ConvTranspose(a, k)", (4, 3, 2, 2)).case
        return convert(case, "--target", "edgetpu").stderr

    assert "its batch is not 1" in warnings(2) and "its batch is not 1" not in warnings(1)
