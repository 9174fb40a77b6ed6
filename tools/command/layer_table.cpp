#include "layer_table.hpp"

#include <array>
#include <iomanip>
#include <sstream>
#include <vector>

#include "listings.hpp"
#include "onnx2lite/driver/layer_costs.hpp"

namespace onnx2lite::command {
namespace {

using detail::LayerCost;
using std::to_string;

/// The node comes last, since its name may be of any length.
enum Column : std::uint8_t {
  kOperator,
  kResult,
  kRuns,
  kFlash,
  kRam,
  kMark,
  kWork,
  kNode,
  kColumns
};
using Row = std::array<std::string, kColumns>;

std::string describe_result(detail::Value y) {
  std::string sizes;
  for (const detail::Dim size : y.shape())
    sizes.append(sizes.empty() ? "" : ",")
        .append(size.is_known() ? to_string(size.number()) : "-1");
  return std::string(name_of(y.type())) + " [" + sizes + "]";
}

Row row_of(const LayerCost& cost) {
  const detail::Node& node = *cost.node;
  return {std::string(2 * static_cast<std::size_t>(cost.depth), ' ') + node.name(),
          describe_result(node.output()),
          cost.runs ? to_string(*cost.runs) : "?",
          to_string(cost.flash_bytes),
          to_string(cost.ram_bytes),
          cost.is_peak ? "peak" : "",
          to_string(cost.multiply_accumulates),
          node.origin ? printable(node.origin->name) : ""};
}

std::string aligned(const std::vector<Row>& rows) {
  std::array<std::size_t, kColumns> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < kNode; ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::ostringstream line;
    for (std::size_t i = 0; i < kColumns; ++i) {
      line << "  " << (i <= kResult ? std::left : std::right)
           << std::setw(static_cast<int>(widths[i])) << row[i];
    }
    text += line.str();
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

}  // namespace

std::string layer_table(detail::Graph& graph) {
  std::vector<Row> rows = {{"operator", "result", "runs", "flash", "RAM", "", "MACs", "node"}};
  LayerCost all;
  for (const LayerCost& cost : costs_of_layers(graph)) {
    rows.push_back(row_of(cost));
    all.flash_bytes += cost.flash_bytes;
    all.ram_bytes = std::max(all.ram_bytes, cost.ram_bytes);
    all.multiply_accumulates =
        detail::saturating_add(all.multiply_accumulates, cost.multiply_accumulates);
  }
  const std::uint64_t file_bytes = graph.conversion.file_bytes;
  rows.push_back({"the rest", "", "", to_string(file_bytes - all.flash_bytes), "", "", "",
                  "(scales, shapes and names)"});
  rows.push_back({"all", "", "", to_string(file_bytes), to_string(all.ram_bytes), "",
                  to_string(all.multiply_accumulates), ""});
  return "\n" + aligned(rows);
}

}  // namespace onnx2lite::command
