#include "onnx2lite/passes/all.hpp"
#include "onnx2lite/passes/pipeline.hpp"
#include "tables.hpp"

namespace onnx2lite::command {

detail::Span<const detail::PassEntry> all_passes() { return detail::table_of(AllPasses{}); }

}  // namespace onnx2lite::command
