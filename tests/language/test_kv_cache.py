"""--kv-cache: two signatures on a cache of fixed size, against the decoder as it was exported."""

import json
import subprocess

import numpy as np
import onnx
import pytest

from harness import ROOT, assert_close, check, convert, rand, refused, run, single
from harness.decoders import DECODERS, HEAD_SIZE, POSITIONS, TOKENS, Decoder
from harness.language import CachedDecoder, GpuDecoder, OnnxDecoder

TEXT = rand(48, dtype=np.int64, low=0, high=len(TOKENS) - 1).tolist()


def expected_logits(case):
    return OnnxDecoder(case.proto.SerializeToString(), HEAD_SIZE).logits(TEXT)


def assert_decodes(case, file, **settings):
    """Chunks that are full, padded and unaligned, and then single tokens up to the last position."""
    expected, decoder = expected_logits(case), CachedDecoder(file.data, **settings)
    assert_close(decoder.decode(TEXT[:1]), expected[:1], atol=2e-4)
    decoder.prefill(TEXT[1:20])
    decoder.prefill(TEXT[20:23])
    assert_close(decoder.decode(TEXT[23:]), expected[23:], atol=2e-4)


@pytest.mark.parametrize("length", [1, 8, 25])
@pytest.mark.parametrize("name", DECODERS)
def test_the_cache_gives_the_logits_of_the_model(name, length):
    case = DECODERS[name].build()
    file = convert(case, "--kv-cache", 48, "--prefill-length", length)
    assert_decodes(case, file)
    assert_decodes(case, file, xnnpack=False, stale=1e6)


@pytest.mark.full
@pytest.mark.parametrize("name", DECODERS)
def test_the_gpu_gives_the_logits_of_the_model(name):
    case = DECODERS[name].build()
    file = convert(case, "--kv-cache", 48, "--prefill-length", 8, "--target", "gpu")
    assert "--outputs" not in file.stderr  # Such advice would be refused beside a cache.
    decoder = GpuDecoder(file)
    decoder.prefill(TEXT[:19])
    assert_close(decoder.decode(TEXT[19:23]), expected_logits(case)[19:23], atol=2e-4)


@pytest.mark.full
@pytest.mark.parametrize("name", DECODERS)
def test_the_gpu_gives_the_cpus_logits_with_float16_weights(name):
    flags = ("--kv-cache", 48, "--prefill-length", 8, "--target", "gpu", "--quantize", "float16")
    file = convert(DECODERS[name].build(), *flags)
    on_gpu, on_cpu = GpuDecoder(file), CachedDecoder(file.data)
    for decoder in (on_gpu, on_cpu):
        decoder.prefill(TEXT[:19])
    assert_close(on_gpu.decode(TEXT[19:23]), on_cpu.decode(TEXT[19:23]), atol=2e-4)


@pytest.mark.parametrize("name", DECODERS)
def test_the_signatures_share_their_weights_and_update_in_place(name):
    case = DECODERS[name].build()
    file = convert(case, "--kv-cache", 64)
    signatures = CachedDecoder(file.data).interpreter.get_signature_list()
    caches = {f"kv_cache_{kind}_{layer}" for kind in "kv" for layer in (0, 1)}
    assert {key: set(ports["outputs"]) for key, ports in signatures.items()} == {
        "decode": {"logits", *caches},
        "prefill": caches,
    }
    assert file.ops["DYNAMIC_UPDATE_SLICE"] == 8
    assert file.ops["SOFTMAX"] == 3  # Prefill ends at the keys and values of the last layer.
    assert not {"BROADCAST_TO", "TILE", "PAD"} & set(file.ops)
    assert len(file.data) < case.proto.ByteSize() + 40_000
    assert "and 3 more like it" in file.stdout


def report_of(source, folder, *flags):
    convert(source, *flags, "--report", folder / "report.json")
    return json.loads((folder / "report.json").read_text())


def noisy(g, x):
    """Adds a warning to both signatures, and one to prefill alone."""
    taken = len(g.graph.node)
    branches = {
        f"{kind}_branch": onnx.parser.parse_graph(f"{kind} () => (float[1] y) {{ {body} }}")
        for kind, body in [
            ("then", f"[several{taken}] y = RandomUniform<shape=[1]>()"),
            ("else", "y = Constant<value_floats=[0.0]>()"),
        ]
    }
    has_several = g.Greater(g.Gather(g.Shape("input_ids"), 1), 1)
    always = g.RandomUniform(shape=[1], name=f"always{taken}")
    return g.Add(x, g.Add(always, g.If(has_several, **branches)))


class NoisyDecoder(Decoder):
    def norm(self, x):
        return noisy(self.g, super().norm(x))


@pytest.mark.parametrize("attention", ["spelt", "GroupQueryAttention"])
def test_each_warning_of_each_signature_is_given_once(attention, tmp_path):
    report = report_of(NoisyDecoder(attention).build(), tmp_path, "--kv-cache", 32)
    nodes = [one["node"] for one in report["warnings"] if one["code"] == "random_numbers"]
    assert len(nodes) == len(set(nodes))
    # Prefill ends at the keys and values of the last layer, after three of the five norms.
    assert [name.rstrip("0123456789") for name in nodes] == ["always"] * 5 + ["several"] * 3


@pytest.mark.parametrize("attention", ["spelt", "GroupQueryAttention"])
def test_external_data_is_counted_once(attention, tmp_path):
    path, proto = tmp_path / "model.onnx", Decoder(attention).build().proto
    onnx.save(proto, path, save_as_external_data=True, location="weights")
    whole = path.stat().st_size + (tmp_path / "weights").stat().st_size
    assert report_of(path, tmp_path, "--kv-cache", 32)["result"]["onnx_bytes"] == whole


def test_a_node_that_hides_the_size_of_a_head_is_named():
    case = Decoder("GroupQueryAttention", edit_present=lambda g, x: g.Unknown(x)).build()
    message = refused(case, "--kv-cache", 32, match="this operator is not supported")
    assert "must be known" not in message


@pytest.mark.parametrize("position", [-1, 16, 2**31 - 1])
def test_a_position_outside_the_cache_fails_the_call(position):
    decoder = CachedDecoder(convert(Decoder().build(), "--kv-cache", 16).data)
    decoder.position = position
    with pytest.raises(RuntimeError, match="GATHER"):
        decoder.decode([7])


def over_time(reduction):
    """Each is 1 or 0 for the weights of a softmax, unless a spare position gets into it."""
    return lambda g, w: g.Mul(w, g.Add(reduction(g, w), 0.5))


@pytest.mark.parametrize(
    "edit",
    [
        over_time(lambda g, w: g.Sub(g.ReduceSum(g.Add(w, 1.0), [3]), width_of(g, w))),
        over_time(lambda g, w: g.Mul(g.ReduceMean(w, [3]), width_of(g, w))),
        over_time(lambda g, w: g.ReduceMax(g.Neg(g.CumSum(g.Neg(w), 3)), [3])),
        lambda g, w: g.Exp(g.Log(g.Add(w, 1e-12))),
        lambda g, w: g.Div(g.Mul(w, g.Add(w, 1.0)), g.Add(w, 1.0)),
        lambda g, w: g.Slice(g.Pad(w, [0, 0, 0, 2, 0, 0, 0, 0], 7.0), [2], [2**62], [3]),
        lambda g, w: g.Slice(g.Concat(w, g.Add(w, 1.0), axis=3), [0], g.Shape(w, start=3), [3]),
    ],
)
def test_spare_positions_get_into_no_result(edit):
    case = Decoder(edit_weights=edit).build()
    assert_decodes(case, convert(case, "--kv-cache", 48), stale=30)


def width_of(g, x):
    return g.Cast(g.Shape(x, start=3), to=onnx.TensorProto.FLOAT)


def mirrored(g, x):
    return g.Slice(x, [-1], [-(2**62)], [3], [-1])


@pytest.mark.parametrize(
    ("decoder", "cause"),
    [
        (Decoder(is_causal=False), r"\(Softmax\): its tokens attend to later ones"),
        (Decoder(edit_weights=mirrored), r"\(Slice\): its REVERSE_V2 .* cannot be computed"),
        (Decoder(edit_present=lambda g, x: g.Neg(x)), "'present.0.key' is not 'past.*0.key' with"),
        (Decoder(edit_present=lambda g, x: g.Slice(x, [-4], [2**62], [2])), "its SLICE to"),
    ],
)
def test_what_cannot_be_rewritten_is_refused(decoder, cause):
    refused(decoder.build(), "--kv-cache", 32, match=cause)


def test_a_model_without_past_is_refused():
    refused(single("Relu", rand(2)), "--kv-cache", 32, match="text-generation-with-past")


def test_another_input_needs_a_value():
    case = Decoder(edit_weights=lambda g, w: g.Mul(w, "heat")).build()
    case.proto.graph.input.append(onnx.helper.make_tensor_value_info("heat", 1, []))
    refused(case, "--kv-cache", 48, match="nothing feeds the input 'heat'")
    assert_decodes(Decoder().build(), convert(case, "--kv-cache", 48, "--value", "heat:1"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--prefill-length", 32), "less than the cache's 32 positions"),
        (("--batch", 2), "a cache settles the inputs"),
        (("--io-layout", "channels-last"), "a cache settles the inputs"),
        (("--target", "micro"), "one signature only"),
        (("--integer-only",), "a cache stays float"),
        (("--dim", "length=3"), "no dimension"),
    ],
)
def test_options_that_do_not_go_with_a_cache(flags, cause):
    refused(Decoder().build(), "--kv-cache", 32, *flags, match=cause)


@pytest.mark.parametrize(
    "flags", [("--prefill-length", 8), ("--kv-cache", 0), ("--block-size", 64)]
)
def test_wrong_usage(flags):
    assert run("model.onnx", *flags).returncode == 2


@pytest.mark.parametrize(("mode", "share", "least_db"), [("dynamic", 0.6, 20), ("int4", 0.5, 5)])
def test_a_quantized_cache(mode, share, least_db):
    case = Decoder().build()
    file = convert(case, "--kv-cache", 48, "--quantize", mode)
    decoder, expected = CachedDecoder(file.data), expected_logits(case)[30:]
    decoder.prefill(TEXT[:30])
    error = decoder.decode(TEXT[30:]) - expected
    assert 10 * np.log10(np.sum(expected**2) / np.sum(error**2)) > least_db
    assert len(file.data) < share * case.proto.ByteSize()


def test_a_size_that_is_a_sum_follows_from_its_parts():
    pins = "--batch", 1, "--dim", "past_sequence_length=5", "--shape", "input_ids:1,3"
    dims = {"batch_size": 1, "past_sequence_length": 5, "sequence_length": 3}
    inputs = {"attention_mask": np.ones((1, 8), np.int64), "position_ids": [[5, 6, 7]]}
    file = check(Decoder().build(), *pins, dims=dims, inputs=inputs, atol=2e-4)
    assert file.shape("attention_mask") == [1, 8]
    assert convert(Decoder().build(), *pins[:4]).shape("attention_mask") == [1, -1]


@pytest.mark.full
def test_the_lists_of_emit_opset_write_the_same_file(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(DECODERS["gpt2"].build().proto, path)
    source = run(path, "--kv-cache", 48, "--emit-opset").stdout
    source += """#include "files.hpp"
        int main(int argc, char** argv) {
          return convert_file(argc, argv, [&](const std::string& onnx) {
            return onnx2lite::convert<Ops, Pipeline>(onnx, make_options());
          });
        }"""
    compiler = ["clang++", "-std=c++17", f"-I{ROOT}/include", f"-I{ROOT}/examples", "-xc++", "-"]
    subprocess.run(compiler, input=source, text=True, cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out", path, tmp_path / "out"], check=True)
    assert (tmp_path / "out").read_bytes() == convert(path, "--kv-cache", 48).data


@pytest.mark.parametrize("name", DECODERS)
def test_a_cache_is_no_longer_than_the_models_tables(name):
    case = DECODERS[name].build()
    refused(case, "--kv-cache", POSITIONS + 1, match=f"has {POSITIONS} positions")
    decoder = CachedDecoder(convert(case, "--kv-cache", POSITIONS).data)
    decoder.position = POSITIONS - 1
    assert np.isfinite(decoder.decode([7])).all()
