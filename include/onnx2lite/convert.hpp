// convert() with the operators and passes that the caller names. For all, see onnx2lite.hpp.
#pragma once

#include "onnx2lite/conversion.hpp"
#include "onnx2lite/selection.hpp"

ONNX2LITE_DETAIL_BEGIN

template <class... Ops, class... Stages>
Result<Model> convert_with(OpSet<Ops...> /*ops*/, Passes<Stages...> /*passes*/, Bytes model, Sink* sink, const Options& options) {
  // Each ends with an unused entry, since an array cannot be empty.
  static constexpr OpEntry kOps[] = {{&Ops::info, build_op<Ops>}..., {}};
  static constexpr PassEntry kPasses[] = {{Stages::name, Stages::run}..., {}};
  return Conversion(options).run(model, sink, {kOps, sizeof...(Ops)}, {kPasses, sizeof...(Stages)});
}

/// Defined in onnx2lite.hpp and passes/all.hpp, so that a small converter need not read those.
struct EveryOp;
struct EveryPass;

ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

/// Converts an ONNX model. Never throws or aborts, unless a callback or sink does. `model` need
/// only live until this returns.
template <class Ops = detail::EveryOp, class Pipeline = detail::EveryPass>
Result<Model> convert(Bytes model, const Options& options = {}) {
  return detail::convert_with(Ops{}, Pipeline{}, model, nullptr, options);
}

/// The same, but the file streams to `sink` and is never held in memory.
template <class Ops = detail::EveryOp, class Pipeline = detail::EveryPass>
Result<Model> convert(Bytes model, Sink& sink, const Options& options = {}) {
  return detail::convert_with(Ops{}, Pipeline{}, model, &sink, options);
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite
