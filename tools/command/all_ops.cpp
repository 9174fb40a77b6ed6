#include "onnx2lite/convert.hpp"
#include "onnx2lite/ops/all.hpp"
#include "tables.hpp"

namespace onnx2lite::command {

detail::OpTable all_ops() { return detail::table_of(AllOps{}); }

}  // namespace onnx2lite::command
