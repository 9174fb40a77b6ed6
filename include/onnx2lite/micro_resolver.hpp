// For a device that converts a model and then runs it: the kernels that TFLite Micro may need.
#pragma once

#include "onnx2lite/driver/produced_builtins.hpp"
#include "onnx2lite/onnx2lite.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace produced {

struct Set {
  bool has[kFirstInternalCode] = {};

  constexpr bool contains(Builtin builtin) const { return has[static_cast<int>(builtin)]; }

  constexpr unsigned size() const {
    unsigned count = 0;
    for (const bool is_in : has) count += is_in ? 1 : 0;
    return count;
  }
};

template <class Source, Builtin... kBuiltins>
constexpr void insert_those_of(const Produces<Source, kBuiltins...>* /*row*/, Set& set) {
  ((set.has[static_cast<int>(kBuiltins)] = true), ...);
}

/// An operator or a pass of the user's may emit anything.
template <class Source>
constexpr void insert_those_of(const void* /*no row*/, Set& set) {
  for (int code = 0; code < kFirstInternalCode; ++code) {
    const auto builtin = static_cast<Builtin>(code);
    set.has[code] = builtin != Builtin::Custom && micro::kKernels.types(builtin) != 0;
  }
}

template <class Source>
constexpr bool insert_those_of(Set& set) {
  constexpr int kMicro = Backends::bit_of(micro::Definition::kBackend.target);
  if constexpr ((Backends::targets_of<Source>() & kMicro) != 0)
    insert_those_of<Source>(static_cast<const Table*>(nullptr), set);
  return true;
}

template <class... Ops, class... List>
constexpr Set set_of(const OpSet<Ops...>& /*ops*/, const Passes<List...>& /*passes*/) {
  Set set;
  [[maybe_unused]] const bool each[] = {insert_those_of<EveryConverter>(set),
                                        insert_those_of<Ops>(set)...,
                                        insert_those_of<List>(set)...};
  // A header of --emit-header has rows only for the builtins that its code can make.
  Set made;
  for (const Kernel& row : kKernels) {
    const int code = static_cast<int>(row.builtin);
    if (code < kFirstInternalCode) made.has[code] = set.has[code];
  }
  return made;
}

/// An older resolver lacks some methods. It then names the builtin if a file has it.
template <bool kIsWanted, class Resolver, class Method>
bool add_if(Resolver& resolver, const Method& add) {
  if constexpr (kIsWanted && std::is_invocable_v<Method, Resolver&>) return add(resolver) == 0;
  return true;
}

/// The methods are those of micro_mutable_op_resolver.h.
template <const Set& kSet, class Resolver>
bool add_all(Resolver& resolver) {
#define ONNX2LITE_ADD(name) ONNX2LITE_ADD_BY(name, Add##name)
#define ONNX2LITE_ADD_BY(name, method)           \
  add_if<kSet.contains(Builtin::name)>(resolver, \
                                       [](auto& r) -> decltype(r.method()) { return r.method(); })
  return ONNX2LITE_ADD(Abs) && ONNX2LITE_ADD(Add) && ONNX2LITE_ADD(ArgMax) &&
         ONNX2LITE_ADD(ArgMin) && ONNX2LITE_ADD(AveragePool2D) && ONNX2LITE_ADD(BatchMatMul) &&
         ONNX2LITE_ADD(BroadcastTo) && ONNX2LITE_ADD(Cast) && ONNX2LITE_ADD(Ceil) &&
         ONNX2LITE_ADD(Concatenation) && ONNX2LITE_ADD(Conv2D) && ONNX2LITE_ADD(Cos) &&
         ONNX2LITE_ADD(CumSum) && ONNX2LITE_ADD(DepthToSpace) && ONNX2LITE_ADD(DepthwiseConv2D) &&
         ONNX2LITE_ADD(Dequantize) && ONNX2LITE_ADD(Div) && ONNX2LITE_ADD(DynamicUpdateSlice) &&
         ONNX2LITE_ADD(Elu) && ONNX2LITE_ADD(Equal) && ONNX2LITE_ADD(Exp) && ONNX2LITE_ADD(Floor) &&
         ONNX2LITE_ADD(FloorDiv) && ONNX2LITE_ADD(FloorMod) && ONNX2LITE_ADD(FullyConnected) &&
         ONNX2LITE_ADD(Gather) && ONNX2LITE_ADD(HardSwish) && ONNX2LITE_ADD(If) &&
         ONNX2LITE_ADD(L2Normalization) && ONNX2LITE_ADD(LeakyRelu) && ONNX2LITE_ADD(Less) &&
         ONNX2LITE_ADD(LessEqual) && ONNX2LITE_ADD(Log) && ONNX2LITE_ADD(LogSoftmax) &&
         ONNX2LITE_ADD(LogicalAnd) && ONNX2LITE_ADD(LogicalNot) && ONNX2LITE_ADD(LogicalOr) &&
         ONNX2LITE_ADD(Logistic) && ONNX2LITE_ADD(MaxPool2D) && ONNX2LITE_ADD(Maximum) &&
         ONNX2LITE_ADD(Mean) && ONNX2LITE_ADD(Minimum) && ONNX2LITE_ADD(MirrorPad) &&
         ONNX2LITE_ADD(Mul) && ONNX2LITE_ADD(Neg) && ONNX2LITE_ADD(NotEqual) &&
         ONNX2LITE_ADD(Pad) && ONNX2LITE_ADD(PadV2) && ONNX2LITE_ADD(Prelu) &&
         ONNX2LITE_ADD(Quantize) && ONNX2LITE_ADD(ReduceMax) && ONNX2LITE_ADD(ReduceMin) &&
         ONNX2LITE_ADD(Relu) && ONNX2LITE_ADD(Relu6) && ONNX2LITE_ADD(Reshape) &&
         ONNX2LITE_ADD(ResizeBilinear) && ONNX2LITE_ADD(ResizeNearestNeighbor) &&
         ONNX2LITE_ADD(ReverseV2) && ONNX2LITE_ADD(Round) && ONNX2LITE_ADD(Rsqrt) &&
         ONNX2LITE_ADD(SelectV2) && ONNX2LITE_ADD_BY(SequenceLstm, AddUnidirectionalSequenceLSTM) &&
         ONNX2LITE_ADD(Sin) && ONNX2LITE_ADD(Slice) && ONNX2LITE_ADD(Softmax) &&
         ONNX2LITE_ADD(Split) && ONNX2LITE_ADD(Sqrt) && ONNX2LITE_ADD(Square) &&
         ONNX2LITE_ADD(StridedSlice) && ONNX2LITE_ADD(Sub) && ONNX2LITE_ADD(Sum) &&
         ONNX2LITE_ADD(Tanh) && ONNX2LITE_ADD(Transpose) && ONNX2LITE_ADD(TransposeConv) &&
         ONNX2LITE_ADD(While);
#undef ONNX2LITE_ADD_BY
#undef ONNX2LITE_ADD
}

}  // namespace produced
ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// The builtins that `convert<Ops, Pipeline>` can write for TFLite Micro, whatever the model.
template <class Ops = detail::EveryOp<>, class Pipeline = detail::EveryPass>
class MicroBuiltins {
  static constexpr detail::produced::Set kSet = detail::produced::set_of(Ops{}, Pipeline{});

 public:
  /// For `tflite::MicroMutableOpResolver<kCount>`.
  static constexpr unsigned kCount = kSet.size();

  /// Takes a `tflite::BuiltinOperator`.
  static constexpr bool contains(int code) {
    return code >= 0 && code < detail::kFirstInternalCode && kSet.has[code];
  }

  /// Links and registers their kernels. False if the resolver has no room, or has one already.
  template <class Resolver>
  static bool add_to(Resolver& resolver) {
    return detail::produced::add_all<kSet>(resolver);
  }
};

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
