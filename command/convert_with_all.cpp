#include "job.hpp"
#include "tables.hpp"

namespace onnx2lite::command {

Result<Model> convert_with_all(Bytes model, Sink* sink, const Options& options) {
  return detail::Conversion(options).run(model, sink, all_ops(), all_passes());
}

}  // namespace onnx2lite::command
