"""GridSample, and RoiAlign, which takes no size from the data."""

import numpy as np
import pytest

from harness import (
    check,
    convert,
    live,
    model,
    rand,
    refused,
    run_litert,
    single,
)


def regions(mode, ratio=0, transformation="half_pixel"):
    return model(f"""(float[N,3,H,W] x, float[R,4] r, int64[R] b) => (y) {{
        y = RoiAlign<output_height=2, output_width=3, mode="{mode}", sampling_ratio={ratio},
                     coordinate_transformation_mode="{transformation}">(x, r, b) }}""")


REGIONS = [
    {
        "x": rand(2, 3, 9, 14),
        "r": [[0.0, 1, 13, 4], [2, 0, 3, 8], [-5, -4, 30, 21], [3, 3, 3, 3]],
        "b": [0, 1, 1, 0],
    },
    {"x": rand(1, 3, 5, 4) - 2, "r": [[1.0, 1, 2.5, 2]], "b": [0]},
    {"x": rand(1, 3, 5, 4), "r": np.zeros((0, 4), np.float32), "b": np.zeros(0, np.int64)},
]


@pytest.mark.parametrize("transformation", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_adaptive_sampling_runs_in_a_loop(mode, transformation):
    file = check(regions(mode, 0, transformation), inputs=REGIONS)
    assert file.ops["WHILE"] == 1 and "sized_by_data" not in file.stderr
    main = file.model.subgraphs[0]
    assert all(graph is main for name, _, graph in file.operators if name == "TRANSPOSE")


def test_a_large_region_keeps_its_average():
    case = model("(float[N,1,H,W] x, float[R,4] r, int64[R] b) => (y) { y = RoiAlign(x, r, b) }")
    feed = {"x": np.full((1, 1, 400, 400), 0.7, np.float32), "r": [[0.0, 0, 399, 399]], "b": [0]}
    (y,) = run_litert(convert(case), case.feed(feed)).values()
    np.testing.assert_allclose(y, 0.7, rtol=2e-6)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_a_block_of_samples_reads_nothing_past_its_bin(mode):
    x = rand(1, 3, 30, 30)
    x[..., 26:, :] = np.inf
    check(regions(mode), inputs={"x": x, "r": [[1.0, 1, 20, 20]], "b": [0]})


def test_other_sampling_needs_no_loop():
    assert "WHILE" not in check(regions("avg", 2), inputs=REGIONS).ops
    pinned = convert(regions("avg"), "--shape", "x:2,3,9,14", "--dim", "R=4")
    assert "WHILE" not in pinned.ops


def test_selected_regions_need_no_loop():
    case = model("""(float[N,3,H,W] x, float[R,4] r, int64[R] b) => (y) {
        keep = Cast<to=9>(b)  s = Compress<axis=0>(r, keep)  c = Compress<axis=0>(b, keep)
        y = RoiAlign(x, s, c) }""")
    assert "WHILE" not in check(case, inputs=REGIONS).ops


@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample_in_three_dimensions(mode, padding, corners):
    grid = live(rand(2, 3, 2, 4, 3, low=-2.4, high=2.4))
    check(
        single(
            "GridSample",
            rand(2, 3, 4, 5, 6),
            grid,
            mode=mode,
            padding_mode=padding,
            align_corners=corners,
        )
    )


def test_a_wrong_grid_is_refused():
    refused(
        single("GridSample", rand(1, 2, 4, 4), rand(1, 3, 3, 3)), match="GridSample.*the grid must"
    )
