"""MicroBuiltins, with a resolver that prints what it is asked for."""

import re
import subprocess

import pytest
from ai_edge_litert.schema_py_generated import BuiltinOperator

from harness import ROOT, convert

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("resolver")]
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
NAMES = {code: name for name, code in vars(BuiltinOperator).items() if name.isupper()}
# After "Add", as in TFLite Micro's micro_mutable_op_resolver.h.
OLDER_METHODS = """Abs Add ArgMax ArgMin AveragePool2D BatchMatMul BroadcastTo Cast Ceil Concatenation
    Conv2D Cos CumSum DepthToSpace DepthwiseConv2D Dequantize Div Elu Equal Exp Floor FloorDiv FloorMod
    FullyConnected Gather HardSwish If L2Normalization LeakyRelu Less LessEqual Log LogicalAnd
    LogicalNot LogicalOr Logistic LogSoftmax Maximum MaxPool2D MirrorPad Mean Minimum Mul Neg NotEqual
    Pad PadV2 Prelu Quantize ReduceMax Relu Relu6 Reshape ResizeBilinear ResizeNearestNeighbor Round
    Rsqrt SelectV2 Sin Slice Softmax Split Sqrt Square StridedSlice Sub Sum Tanh TransposeConv Transpose
    UnidirectionalSequenceLSTM While""".split()  # noqa: SIM905
NEWER_METHODS = ["DynamicUpdateSlice", "ReduceMin", "ReverseV2"]
PROGRAM = """
    #include <cstdio>
    #include <onnx2lite/micro_resolver.hpp>
    using namespace onnx2lite;
    #define METHOD(name) int Add##name() { return std::printf(" " #name), room-- <= 0; }
    struct Older { int room = 999; %s };
    struct Resolver : Older { %s };
    struct Own : ops::Relu {};
    using Ops = OpSet<ops::Relu, ops::Softmax, ops::Gemm, ops::Flatten, ops::Conv, ops::MaxPool>;
    using Pipeline = Passes<passes::ChooseLayout, passes::FuseLayers, passes::PlanArena>;
    bool converts(Bytes model) { return convert<Ops, Pipeline>(model).ok(); }

    template <class Builtins, class R = Resolver>
    void show(const char* name, R resolver = {}) {
      std::printf("%%s: %%u:", name, Builtins::kCount);
      for (int code = -1; code < 999; ++code) Builtins::contains(code) && std::printf(" %%d", code);
      std::printf(":");
      std::printf(": %%d\\n", Builtins::add_to(resolver));
    }

    int main() {
      show<MicroBuiltins<Ops, Pipeline>>("digits");
      show<MicroBuiltins<Ops, Join<Pipeline, Passes<passes::AvoidGpuFaults>>>>("with the GPU's pass");
      show<MicroBuiltins<Ops, Pipeline>>("full", Resolver{{3}});
      show<MicroBuiltins<>>("all");
      show<MicroBuiltins<>, Older>("older");
      show<MicroBuiltins<OpSet<Own>, Passes<>>>("own");
    }"""


class Shown:
    def __init__(self, count, codes, methods, result):
        self.count, self.succeeds = int(count), int(result) == 1
        self.builtins = {NAMES[int(code)] for code in codes.split()}
        self.methods = methods.split()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("resolver") / "a.out"
    methods = [" ".join(f"METHOD({m})" for m in some) for some in (OLDER_METHODS, NEWER_METHODS)]
    command = ["clang++", "-std=c++17", f"-I{ROOT}/include", "-xc++", "-", "-o", path]
    subprocess.run(command, input=PROGRAM % tuple(methods), text=True, check=True)
    return path


@pytest.fixture(scope="module")
def shown(program):
    lines = [line.split(":") for line in subprocess.check_output(program, text=True).splitlines()]
    return {name: Shown(*fields) for name, *fields in lines}


@pytest.mark.parametrize("name", ["digits", "all", "own"])
def test_each_builtin_is_added_once(name, shown):
    one = shown[name]
    assert one.succeeds and one.count == len(one.methods) == len(one.builtins)
    assert {m.upper() for m in one.methods} == {b.replace("_", "") for b in one.builtins}


def test_few_operators_need_few_kernels(shown):
    assert set(convert(DIGITS, "--target", "micro").ops) < shown["digits"].builtins
    assert shown["digits"].count < shown["all"].count / 2
    assert shown["with the GPU's pass"].builtins == shown["digits"].builtins


def test_it_names_every_primitive_that_the_compiler_finds_in_use(program, shown):
    source = "".join(path.read_text() for path in (ROOT / "include").rglob("*.hpp"))
    codes = dict(re.findall(r"^  (\w+) = (\d+),", source, re.MULTILINE))
    kinds = dict(re.findall(r"constexpr Primitive (k\w+) =[^;]*?Builtin::(\w+)", source))
    symbols = subprocess.check_output(["nm", "-C", program], text=True)
    linked = {
        kinds[name] for name in re.findall(r"(?<!option)::(k\w+)$", symbols, re.M) if name in kinds
    }
    of_micro = {NAMES[int(codes[kind])] for kind in linked if kind in codes} & shown["own"].builtins
    assert {"CONV_2D", "PADV2"} < of_micro <= shown["digits"].builtins


def test_an_operator_of_ones_own_stands_for_all(shown):
    assert set(shown["own"].methods) == {*OLDER_METHODS, *NEWER_METHODS}


def test_an_older_resolver_gets_what_it_has_and_a_full_one_fails(shown):
    assert shown["older"].succeeds
    assert set(shown["older"].methods) == set(shown["all"].methods) - set(NEWER_METHODS)
    assert not shown["full"].succeeds
