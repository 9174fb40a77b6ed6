"""Programs that are built from the header of --emit-header."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import BuiltinOperator

from harness import ROOT, Builder, audio, convert, live, model, rand, run, single, task_models
from harness.decoders import Decoder

pytestmark = pytest.mark.full
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
MINIMAL = ROOT / "examples" / "minimal.cpp"
STRICT = ["-std=c++17", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
MOST_BYTES = 500_000


def path_of(source, folder):
    if source is DIGITS:
        return source
    (folder / "model.onnx").write_bytes(source.proto.SerializeToString())
    return folder / "model.onnx"


def cut(path, folder, *flags):
    header = folder / "onnx2lite" / "onnx2lite.hpp"
    header.parent.mkdir(parents=True)
    done = run(path, *flags, "--emit-header", header)
    assert done.returncode == 0, done.stderr
    return header


def build(compiler, folder, *arguments):
    command = [*compiler.split(), *STRICT, f"-I{folder}", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]


def output_of(folder, path):
    subprocess.run(["./a.out", path, "out"], cwd=folder, check=True)
    return (folder / "out").read_bytes()


def keyword_spotter():
    g = Builder()
    steps = g.Transpose(g.input("x", [1, 49, 10]), perm=[1, 0, 2])
    # PyTorch's exporter computes the first state from the size of the batch.
    batch = g.Unsqueeze(g.Gather(g.Shape(steps), np.int64(1)), [0])
    first = g.Expand(
        g.Constant(value=np.zeros((1, 1, 16), "f")), g.Concat([1], batch, [16], axis=0)
    )
    weights = (rand(1, 64, 10), rand(1, 64, 16), rand(1, 128))
    states = g.LSTM(steps, *weights, None, first, first, hidden_size=16)
    last = g.Gather(g.Squeeze(states, [1]), np.int64(-1), axis=0)
    return g.model(g.Gemm(last, rand(12, 16), rand(12), transB=1))


@pytest.mark.parametrize("source", [DIGITS, keyword_spotter()], ids=["digits", "lstm"])
def test_a_small_model_gets_a_small_header_that_builds_for_a_cortex_m(source, tmp_path):
    path = path_of(source, tmp_path)
    assert cut(path, tmp_path, "--target", "micro").stat().st_size <= MOST_BYTES
    arm = "arm-none-eabi-g++ -mcpu=cortex-m4 -fno-exceptions -fno-rtti -Wno-psabi -fsyntax-only"
    (tmp_path / "main.cpp").write_text(f"""
        #include "{MINIMAL}"
        using Builtins = onnx2lite::MicroBuiltins<>;
        static_assert(Builtins::contains({BuiltinOperator.FULLY_CONNECTED}));
        static_assert(!Builtins::contains({BuiltinOperator.SIN}));
        // Only a rule that these models do not need makes it.
        static_assert(!Builtins::contains({BuiltinOperator.HARD_SWISH}));""")
    build(arm, tmp_path, "-idirafter/usr/include", "main.cpp")
    build("clang++", tmp_path, MINIMAL)
    assert output_of(tmp_path, path) == convert(path, "--target", "micro").data


def test_another_model_is_refused_by_name(tmp_path):
    cut(DIGITS, tmp_path)
    build("clang++", tmp_path, MINIMAL)
    assert output_of(tmp_path, DIGITS) == convert(DIGITS).data
    for case, message in [
        (single("Sin", rand(2)), "(Sin)"),
        (single("Relu", live(rand(2), ["N"])), "every size must be known"),
    ]:
        command = ["./a.out", path_of(case, tmp_path), "other"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 1 and message in done.stderr


QUANTIZED = """(float[1,3,8,8] x) => (y) {
    q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  k = DequantizeLinear(w, s, z)
    c = Conv(d, k)  r = QuantizeLinear(c, s, z)  y = DequantizeLinear(r, s, z) }"""
OPEN = """(float[N,L,8] x) => (y) {
    p = MatMul(x, w)  t = Transpose<perm = [0, 2, 1]>(p)  s = MatMul(p, t)  y = Softmax(s) }"""
UNUSUAL = {
    "open sizes": lambda: (model(OPEN, w=rand(8, 8)), []),
    "the GPU": lambda: (model(OPEN, w=rand(8, 8)), ["--target", "gpu", "--shape", "x=1,4,8"]),
    "quantized": lambda: (
        model(QUANTIZED, s=0.1, z=np.int8(0), w=rand(4, 3, 3, 3, dtype=np.int8)),
        ["--io-layout", "channels-last", "--input-type", "int8", "--runtime-version", "2.14"],
    ),
    "signatures": lambda: (
        model(OPEN, w=rand(8, 8)),
        ["--signature=a:N=1,L=4", "--signature=b:N=2"],
    ),
    "a cache and 4 bits": lambda: (Decoder().build(), ["--kv-cache", 48, "--quantize", "int4"]),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_the_header_follows_the_flags(name, tmp_path):
    case, flags = UNUSUAL[name]()
    path = path_of(case, tmp_path)
    cut(path, tmp_path, *flags)
    build("clang++", tmp_path, MINIMAL)
    assert output_of(tmp_path, path) == convert(path, *flags).data


def test_the_header_has_the_front_end_of_an_audio_model(tmp_path):
    case = model("(float[N,80,100] input_features) => (y) { y = Relu(input_features) }")
    path = audio.export(tmp_path, case, "Whisper", chunk_length=1, padding_value=0.1)
    cut(path, tmp_path, "--audio")
    build("clang++", tmp_path, MINIMAL)
    assert output_of(tmp_path, path) == convert(path, "--audio").data


def test_the_program_gives_the_task(tmp_path):
    folder = task_models.save(tmp_path / "m", task_models.image_embedder(), task_models.IMAGE_FILES)
    cut(folder, tmp_path, "--task", "image-embedder")
    (tmp_path / "main.cpp").write_text("""
        #include <onnx2lite/onnx2lite.hpp>
        #include "files.hpp"
        using namespace onnx2lite;
        int main(int argc, char** argv) {
          TaskOptions task;
          task.task = Task::ImageEmbedder;
          task.height = 32;
          task.width = 48;
          Options options = default_options();
          options.task = &task;
          return convert_file(argc, argv, [&](const std::string& onnx) { return convert(onnx, options); });
        }""")
    build("clang++", tmp_path, f"-I{MINIMAL.parent}", "main.cpp")
    expected = convert(folder, "--task", "image-embedder").data
    assert output_of(tmp_path, folder / "model.onnx") == expected


def test_the_program_gives_the_samples(tmp_path):
    samples = (np.arange(4 * 64) % 17 / 16).astype(np.float32).reshape(4, 1, 8, 8)
    np.save(tmp_path / "samples.npy", samples)
    flags = ["--target", "micro", "--quantize", "int8", "--calibration", tmp_path / "samples.npy"]
    cut(DIGITS, tmp_path, *flags)
    (tmp_path / "main.cpp").write_text("""
        #include <onnx2lite/onnx2lite.hpp>
        #include "files.hpp"
        using namespace onnx2lite;
        int main(int argc, char** argv) {
          float pixels[64];
          int count = 0;
          Calibration calibration([&](View<TensorDescription>) -> std::vector<SampleArray> {
            if (count == 4 * 64) return {};
            for (float& pixel : pixels) pixel = static_cast<float>(count++ % 17) / 16;
            return {{"image", ElementType::Float32, {1, 1, 8, 8}, {pixels, sizeof pixels}}};
          });
          Options options = default_options();
          options.calibration = &calibration;
          return convert_file(argc, argv, [&](const std::string& onnx) { return convert(onnx, options); });
        }""")
    build("clang++", tmp_path, f"-I{MINIMAL.parent}", "main.cpp")
    assert output_of(tmp_path, DIGITS) == convert(DIGITS, *flags).data


def test_a_header_for_saved_statistics_compiles(tmp_path):
    np.save(tmp_path / "samples.npy", rand(4, 1, 8, 8))
    flags = ["--quantize", "int8", "--calibration"]
    convert(DIGITS, *flags, tmp_path / "samples.npy", "--save-calibration", tmp_path / "saved.json")
    assert (
        "calibration_from_json"
        in cut(DIGITS, tmp_path, *flags, tmp_path / "saved.json").read_text()
    )
    build("clang++", tmp_path, "-fsyntax-only", MINIMAL)


def test_two_cuts_and_a_thin_caller_share_a_program(tmp_path):
    """The name of a port would end the first comment and its literal, if it were pasted in."""
    name = 'x"\\\n#error ??/'
    g = Builder()
    path = path_of(g.model(g.Sin(g.input(name, ["N"]))), tmp_path)
    flags = ["--shape", f"{name}=3"]
    cut(DIGITS, tmp_path, "--target", "micro")
    cut(path, tmp_path / "other", *flags)
    (tmp_path / "once.cpp").write_text("#include <onnx2lite/onnx2lite.hpp>\nONNX2LITE_IMPLEMENT();")
    build("clang++", tmp_path, "-c", "once.cpp")
    build("clang++", tmp_path / "other", "-c", MINIMAL)
    build("clang++", tmp_path, "-DONNX2LITE_THIN", MINIMAL, "once.o")
    assert output_of(tmp_path, DIGITS) == convert(DIGITS, "--target", "micro").data
    # The linker takes the first of two functions of one name.
    build("clang++", tmp_path, "once.o", "other/minimal.o")
    assert output_of(tmp_path, path) == convert(path, *flags).data
