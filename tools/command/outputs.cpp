#include "outputs.hpp"

#include "failure.hpp"
#include "firmware.hpp"
#include "onnx2lite/onnx/model.hpp"
#include "onnx2lite/onnx/other_formats.hpp"

namespace onnx2lite::command {
namespace {

bool overwrites(const Path& output, const Path& input) {
  const Path written = output == "-" ? "/dev/stdout" : output;
  std::error_code error;
  // A terminal or a socket may well be both the standard input and the standard output.
  return std::filesystem::is_regular_file(written, error) &&
         is_same_file(written, input == "-" ? "/dev/stdin" : input);
}

/// No output is one, so it is not left from an earlier run.
bool is_onnx_model(const Path& path) {
  std::error_code error;
  if (path == "-" || !std::filesystem::is_regular_file(path, error) || !may_read(path))
    return false;
  const InputFile file(path);
  detail::Arena arena(nullptr);
  return !detail::onnx::describe_other_format(file.bytes()) &&
         arena.attempt([&] { detail::onnx::read_model(arena, file.bytes()); });
}

bool collide(const Path& a, const Path& b) {
  if (is_null_device(a)) return false;
  return is_same_file(a, b) || (is_standard_output(a) && is_standard_output(b));
}

}  // namespace

void check_outputs(const std::vector<Path>& outputs, const std::vector<Path>& inputs) {
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    for (const Path& input : inputs) {
      if (overwrites(*output, input))
        throw Failure("cannot write " + output->u8string() + ": it is an input");
    }
    if (is_onnx_model(*output))
      throw Failure("cannot write " + output->u8string() +
                    ": it is an ONNX model; remove it, or give another name");
    for (auto earlier = outputs.begin(); earlier != output; ++earlier) {
      if (collide(*earlier, *output)) throw Failure("two outputs go to " + output->u8string());
    }
    check_writable(*output);
  }
}

void check_is_ours(const Path& path) {
  std::error_code error;
  if (is_standard_output(path) || !std::filesystem::is_regular_file(path, error)) return;
  const InputFile file(path);
  const std::string_view text = file.text();
  if (!text.empty() &&
      text.substr(0, text.find('\n')).find(kFirmwareMark) == std::string_view::npos)
    throw Failure("cannot write " + path.u8string() +
                  ": onnx2lite did not write it; remove it, or give another name");
}

}  // namespace onnx2lite::command
