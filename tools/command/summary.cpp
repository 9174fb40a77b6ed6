#include <algorithm>
#include <iomanip>
#include <sstream>

#include "listings.hpp"

namespace onnx2lite::command {
namespace {

void print_port(std::ostream& out, const char* side, const TensorDescription& port) {
  std::string name(port.name);
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return c < 0x20 || c == 0x7F; }, '?');
  out << side << name << ": " << name_of(port.type) << " [";
  for (std::size_t axis = 0; axis < port.shape.size(); ++axis)
    out << (axis > 0 ? "," : "") << port.shape[axis];
  out << "]" << (port.is_channels_last ? ", moved to channels-last" : "");

  if (port.scale != 0)
    out << ", scale " << std::setprecision(9) << port.scale << ", zero point " << port.zero_point;
  if (port.is_normalized) out << ", takes raw pixels: --mean and --std are built in";
  out << "\n";
}

}  // namespace

std::string summary(const Model& model) {
  std::ostringstream out;
  for (const TensorDescription& port : model.inputs) print_port(out, "  input   ", port);
  for (const TensorDescription& port : model.outputs) print_port(out, "  output  ", port);
  std::vector<OperatorCount> kinds(model.operators.begin(), model.operators.end());
  std::stable_sort(kinds.begin(), kinds.end(), [](const OperatorCount& a, const OperatorCount& b) {
    return a.count > b.count;
  });
  int total = 0;
  for (const OperatorCount& kind : kinds) total += kind.count;
  out << "  " << total << (total == 1 ? " operator" : " operators");
  for (const OperatorCount& kind : kinds)
    out << (&kind == kinds.data() ? ": " : ", ") << kind.count << " " << kind.name;
  out << "\n  " << model.size << " bytes\n";
  return out.str();
}

}  // namespace onnx2lite::command
