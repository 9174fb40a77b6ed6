"""At open sizes, scattering uses kernels that are sized before the call."""

import numpy as np
import pytest

from harness import Builder, check, convert, model, rand, refused, run_litert


def late_kernels(file):
    return {name for name in file.ops if name.startswith("UNSORTED_SEGMENT")}


def scatter(reduction, dtype=np.float32, row=(3,)):
    g = Builder()
    x, updates = g.input("x", ["N", *row], dtype), g.input("u", ["K", *row], dtype)
    return g.model(g.ScatterND(x, g.input("i", ["K", 1], np.int64), updates, reduction=reduction))


def feeds(dtype, row=(3,)):
    """With repeated, negative and no indices, and without rows."""
    return [
        {
            "x": rand(rows, *row, dtype=dtype),
            "i": rand(count, 1, dtype=np.int64, low=-rows, high=max(rows - 1, 0)),
            "u": rand(count, *row, dtype=dtype, seed=1),
        }
        for rows, count in [(4, 40), (9, 3), (1, 1), (3, 0), (0, 0)]
    ]


def in_order(reduction):
    def expected(feed):
        y = feed["x"].copy()
        for (index,), update in zip(feed["i"], feed["u"], strict=True):
            y[index] = update if reduction == "none" else np.add(y[index], update)
        return [y]

    return expected


@pytest.mark.parametrize("row", [(), (3,), (2, 1, 2, 3, 2)], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64, np.uint8])
@pytest.mark.parametrize("reduction", ["none", "add"])
def test_writes_and_sums(reduction, dtype, row):
    case = scatter(reduction, dtype, row)
    file = check(case, inputs=feeds(dtype, row), expected=in_order(reduction))
    assert "SCATTER_ND" in file.ops and "sized_by_data" not in file.stderr


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_infinity_stays_in_its_place(reduction):
    updates = np.float32([[np.inf], [1], [np.nan], [2], [-np.inf]])
    feed = {"x": rand(5, 1), "i": [[0], [0], [1], [3], [3]], "u": updates}
    check(scatter(reduction, row=(1,)), inputs=feed)


@pytest.mark.parametrize(("reduction", "kernel"), [("max", "MAX"), ("min", "MIN"), ("mul", "PROD")])
def test_other_reductions_keep_their_kernel(reduction, kernel):
    file = check(scatter(reduction), inputs=feeds(np.float32)[:3])
    assert late_kernels(file) == {f"UNSORTED_SEGMENT_{kernel}"}
    file.assert_warns("sized_by_data")


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_pinned_sizes_keep_the_faster_kernels(reduction):
    file = convert(scatter(reduction), "--dim", "N=4", "--dim", "K=6")
    assert late_kernels(file) and not {"SCATTER_ND", "TOPK_V2"} & set(file.ops)


def test_unpooling_windows_that_overlap():
    case = model("""(float[N,2,7,7] x) => (y) {
        p, i = MaxPool<kernel_shape=[3,3], strides=[2,2]>(x)
        y = MaxUnpool<kernel_shape=[3,3], strides=[2,2]>(p, i) }""")
    assert not late_kernels(check(case, dims={"N": [1, 3]}))


def test_columns_to_an_image():
    case = model("(float[N,8,12] x) => (y) { y = Col2Im(x, a, b) }", a=[4, 5], b=[2, 2])
    assert not late_kernels(check(case, dims={"N": [1, 3]}))


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_no_rows_in_an_old_release(reduction):
    flags = ("--runtime-version", "2.14")
    check(scatter(reduction), *flags, inputs=feeds(np.float32), expected=in_order(reduction))


@pytest.mark.parametrize("index", [-4, 3, 4, 10**8])
@pytest.mark.parametrize("reduction", ["none", "add"])
def test_an_index_out_of_range_fails(reduction, index):
    case = scatter(reduction)
    with pytest.raises(RuntimeError, match="SCATTER_ND"):
        run_litert(convert(case), case.feed({"x": rand(3, 3), "i": [[index]], "u": rand(1, 3)}))


def test_a_release_that_checks_no_index_gets_no_scatter_nd():
    refused(scatter("add"), "--runtime-version", "2.7", match="UNSORTED_SEGMENT_SUM")
    assert "SCATTER_ND" not in convert(scatter("add"), "--runtime-version", "2.10").ops
    assert "SCATTER_ND" in convert(scatter("add"), "--runtime-version", "2.11").ops
