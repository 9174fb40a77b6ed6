#include "outputs.hpp"

#include "failure.hpp"

namespace onnx2lite::command {
namespace {

bool overwrites(const Path& output, const Path& input) {
  const Path written = output == "-" ? "/dev/stdout" : output;
  std::error_code error;
  // A terminal or a socket may well be both the standard input and the standard output.
  return std::filesystem::is_regular_file(written, error) &&
         is_same_file(written, input == "-" ? "/dev/stdin" : input);
}

bool collide(const Path& a, const Path& b) {
  return is_same_file(a, b) || (is_standard_output(a) && is_standard_output(b));
}

}  // namespace

void check_outputs(const std::vector<Path>& outputs, const std::vector<Path>& inputs) {
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    for (const Path& input : inputs) {
      if (overwrites(*output, input))
        throw Failure("cannot write " + output->u8string() + ": it is an input");
    }
    for (auto earlier = outputs.begin(); earlier != output; ++earlier) {
      if (collide(*earlier, *output)) throw Failure("two outputs go to " + output->u8string());
    }
    check_writable(*output);
  }
}

}  // namespace onnx2lite::command
