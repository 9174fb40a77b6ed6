"""Grouped convolutions as several plain ones."""

from harness import check, rand, single


def test_grouped_convolutions_can_be_split():
    case = single("Conv", rand(1, 6, 5, 5), rand(9, 2, 3, 3), rand(9), group=3)
    assert (check(case).ops["CONV_2D"], check(case, "--no-group-conv").ops["CONV_2D"]) == (1, 3)
