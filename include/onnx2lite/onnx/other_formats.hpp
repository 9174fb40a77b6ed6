// Files that people mistake for ONNX models.
#pragma once

#include <string_view>

#include "onnx2lite/api/config.hpp"
#include "onnx2lite/api/view.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace onnx {

/// What the file is and what to do about it, or null if it may be a model.
inline const char* describe_other_format(Bytes file) {
  std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  const auto starts = [&](std::string_view prefix, std::size_t at = 0) {
    return text.size() >= at + prefix.size() &&
           std::string_view(text.data() + at, prefix.size()) == prefix;
  };
  if (text.empty()) return "the file is empty";
  if (starts("\x08") && !starts("TFL3", 4)) return nullptr;  // A model opens with its IR version.
  if (starts("TFL3", 4)) return "the file is a TFLite model already";
  if (starts("ORTM", 4))
    return "the file is in ONNX Runtime's .ort format; convert the .onnx file that it came from";
  if (starts("PK\x03\x04"))
    return "the file is a zip archive or a PyTorch checkpoint; unpack it, or export it with "
           "torch.onnx.export";
  if (starts("\x80\x02") || starts("\x80\x04"))
    return "the file is a Python pickle, such as a PyTorch checkpoint; export it with "
           "torch.onnx.export";
  if (starts("\x1F\x8B")) return "the file is compressed with gzip; unpack it first";
  if (starts("\x89HDF"))
    return "the file is an HDF5 file, such as a Keras model, not an ONNX model";
  if (starts("{\"", 8))
    return "the file holds safetensors weights, which have no graph; export the model to ONNX";
  if (starts("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (starts(" ") || starts("\n") || starts("\r") || starts("\t")) text.remove_prefix(1);
  if (starts("version https://git-lfs"))
    return "the file is a Git LFS pointer; fetch the model with `git lfs pull`";
  if (starts("<!") || starts("<html") || starts("<HTML") || starts("<?xml"))
    return "the file is a web page; download the raw file instead";
  if (starts("<") || starts("ir_version") || starts("{"))
    return "the file is text; if it is ONNX in text form, save it in binary form with onnx.save";
  return nullptr;
}

}  // namespace onnx
ONNX2LITE_DETAIL_END
