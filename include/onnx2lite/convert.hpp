// convert() with the operators and passes that the caller names. For all, see onnx2lite.hpp.
#pragma once

#include "onnx2lite/api/selection.hpp"
#include "onnx2lite/driver/driver.hpp"

ONNX2LITE_DETAIL_BEGIN

// The table ends with an unused entry, since an array cannot be empty.

template <class... Ops>
OpTable table_of(const OpSet<Ops...>& /*set*/) {
  static constexpr OpEntry kTable[] = {{&Ops::info, build_op<Ops>}..., {}};
  return {kTable, sizeof...(Ops)};
}

/// Defined in onnx2lite.hpp, so that a small converter need not read every operator.
template <class Later = void>
struct EveryOp;
struct EveryPass : pipeline::All {};

template <template <class...> class List, class... Members>
std::true_type is_list(const List<Members...>*);
template <template <class...> class List>
std::false_type is_list(...);

template <class Ops, class Pipeline>
Result<Model> convert_with(Bytes model, Sink* sink, const Options& options) {
  constexpr bool kHasOps = decltype(is_list<OpSet>(static_cast<Ops*>(nullptr)))::value;
  constexpr bool kHasPasses = decltype(is_list<Passes>(static_cast<Pipeline*>(nullptr)))::value;
  static_assert(kHasOps && kHasPasses,
                "onnx2lite: write convert<OpSet<operators...>, Passes<passes...>>, in that order");
  if constexpr (kHasOps && kHasPasses) {
    return Driver(options).run(model, sink, table_of(Ops{}), table_of(Pipeline{}));
  } else {
    return {};
  }
}

ONNX2LITE_DETAIL_END

namespace onnx2lite {
inline namespace ONNX2LITE_MODE {

namespace passes = detail::passes;
using AllPasses = detail::pipeline::All;

/// Converts an ONNX model. Never throws or aborts, unless a callback or sink does. `model` need
/// only live until this returns.
template <class Ops = detail::EveryOp<>, class Pipeline = detail::EveryPass>
Result<Model> convert(Bytes model, const Options& options = default_options()) {
  return detail::convert_with<Ops, Pipeline>(model, nullptr, options);
}

/// The same, but the file streams to `sink` and is never held in memory.
template <class Ops = detail::EveryOp<>, class Pipeline = detail::EveryPass>
Result<Model> convert(Bytes model, Sink& sink, const Options& options = default_options()) {
  return detail::convert_with<Ops, Pipeline>(model, &sink, options);
}

}  // namespace ONNX2LITE_MODE
}  // namespace onnx2lite

/// Compiles the convert() of thin.hpp, outside any namespace: `ONNX2LITE_IMPLEMENT(Ops, Pipeline);`
/// Both lists may be left out, as for convert().
#define ONNX2LITE_IMPLEMENT(...)                                                                   \
  onnx2lite::Result<onnx2lite::Model> onnx2lite_implementation(onnx2lite::Bytes, onnx2lite::Sink*, \
                                                               const onnx2lite::Options&);         \
  onnx2lite::Result<onnx2lite::Model> onnx2lite_implementation(                                    \
      onnx2lite::Bytes model, onnx2lite::Sink* sink, const onnx2lite::Options& options) {          \
    return sink ? onnx2lite::convert<__VA_ARGS__>(model, *sink, options)                           \
                : onnx2lite::convert<__VA_ARGS__>(model, options);                                 \
  }                                                                                                \
  static_assert(true, "It takes a semicolon")
