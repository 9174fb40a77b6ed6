#include "onnx2lite/driver/pipeline.hpp"
#include "onnx2lite/language.hpp"
#include "tables.hpp"

namespace onnx2lite::command {

detail::Span<const detail::PassEntry> all_passes() { return detail::table_of(LanguagePasses{}); }

}  // namespace onnx2lite::command
