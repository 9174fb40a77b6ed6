"""LinearAttention."""

from harness import live, rand
from harness.evaluator import check_by_evaluator


def test_linear_attention_at_an_open_length():
    q, k, v, decay, rate = (live(rand(2, 20, n, seed=n) / 2, [2, "T", n]) for n in (12, 6, 8, 2, 1))
    check_by_evaluator(
        "LinearAttention", q, k, v, None, decay, rate, outputs=3, q_num_heads=4, kv_num_heads=2
    )
