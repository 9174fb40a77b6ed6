#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "arena_text.hpp"
#include "listings.hpp"
#include "onnx2lite/support/text.hpp"

namespace onnx2lite::command {
namespace {

void print_port(std::ostream& out, const char* side, const TensorDescription& port) {
  out << side << printable(port.name) << ": " << name_of(port.type) << " [";
  for (std::size_t axis = 0; axis < port.shape.size(); ++axis)
    out << (axis > 0 ? "," : "") << port.shape[axis];
  out << "]" << (port.is_channels_last ? ", moved to channels-last" : "");

  if (port.scale != 0)
    out << ", scale " << std::setprecision(9) << port.scale << ", zero point " << port.zero_point;
  if (port.sqnr_db)
    out << ", SQNR " << std::setprecision(4) << std::round(*port.sqnr_db * 10) / 10 << " dB";
  if (port.is_normalized) out << ", takes raw pixels: --mean and --std are built in";
  out << "\n";
}

/// Of the caches of a language model, the first stands for those like it.
void print_ports(std::ostream& out, const char* side, View<TensorDescription> ports) {
  const auto is_cache = [](const TensorDescription& port) {
    const auto begins = [&](const char* prefix) { return port.name.rfind(prefix, 0) == 0; };
    return begins("kv_cache_") || begins("encoder_k_") || begins("encoder_v_");
  };
  for (const TensorDescription* port = ports.begin(); port != ports.end();) {
    const TensorDescription* end =
        std::find_if(port + 1, ports.end(), [&](const TensorDescription& other) {
          return !is_cache(*port) || !is_cache(other) || other.type != port->type ||
                 !std::equal(other.shape.begin(), other.shape.end(), port->shape.begin(),
                             port->shape.end());
        });
    print_port(out, side, *port);
    if (end - port > 1) out << side << "and " << end - port - 1 << " more like it\n";
    port = end;
  }
}

void print_self_check(std::ostream& out, const SelfCheckResult& check) {
  using Verdict = SelfCheckResult::Verdict;
  out << "  self-check: " << name_of(check.verdict);
  if (check.verdict == Verdict::Partly)
    out << ", " << check.checked_operators << " of " << check.operators << " operators";
  if (check.verdict != Verdict::Skipped)
    out << ", on " << check.runs << (check.runs == 1 ? " set" : " sets") << " of inputs";
  out << (*check.reason == '\0' ? "" : "; ") << check.reason << "\n";
}

}  // namespace

std::string printable(std::string_view name) {
  std::string text(name);
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < 0x20 || c == 0x7F; }, '?');
  return text;
}

std::string signature_summary(std::string_view name, bool is_first, View<TensorDescription> inputs,
                              View<TensorDescription> outputs) {
  std::ostringstream out;
  out << "  signature " << printable(name) << (is_first ? ": as above\n" : ":\n");
  if (is_first) return out.str();
  print_ports(out, "    input   ", inputs);
  print_ports(out, "    output  ", outputs);
  return out.str();
}

std::string summary(const Model& model, std::uint64_t file_size) {
  std::ostringstream out;
  print_ports(out, "  input   ", model.inputs);
  print_ports(out, "  output  ", model.outputs);
  detail::for_each_line(model.additions, [&](std::string_view addition) {
    out << "  added   " << printable(addition) << "\n";
  });
  std::vector<OperatorCount> kinds(model.operators.begin(), model.operators.end());
  std::stable_sort(kinds.begin(), kinds.end(), [](const OperatorCount& a, const OperatorCount& b) {
    return a.count > b.count;
  });
  int total = 0;
  for (const OperatorCount& kind : kinds) total += kind.count;
  out << "  " << total << (total == 1 ? " operator" : " operators");
  for (const OperatorCount& kind : kinds)
    out << (&kind == kinds.data() ? ": " : ", ") << kind.count << " " << kind.name;
  out << "\n  " << file_size << " bytes\n";
  print_arena(out, model);
  print_self_check(out, model.self_check);
  if (!model.advice.empty()) out << "  note: " << model.advice << "\n";
  return out.str();
}

}  // namespace onnx2lite::command
