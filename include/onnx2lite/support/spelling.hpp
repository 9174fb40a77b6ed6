// Suggestions for a name that may be misspelled.
#pragma once

#include <numeric>

#include "onnx2lite/support/text.hpp"

ONNX2LITE_DETAIL_BEGIN

inline int edit_distance(Arena& arena, std::string_view a, std::string_view b) {
  const Span<int> row = arena.array<int>(static_cast<int64_t>(b.size()) + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    int diagonal = row[0]++;
    for (int j = 1; j < row.size(); ++j) {
      const int changed = diagonal + (letter == b[static_cast<std::size_t>(j - 1)] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({changed, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

/// Up to three of `known`, quoted. Of long names only the ends are compared.
inline std::string_view nearest_names(Arena& arena, std::string_view name,
                                      Span<const std::string_view> known) {
  const auto end_of = [](std::string_view text) {
    text.remove_prefix(text.size() - std::min<std::size_t>(text.size(), 100));
    return text;
  };
  const Span<int> distances = arena.array<int>(known.size());
  for (int i = 0; i < known.size(); ++i)
    distances[i] = edit_distance(arena, end_of(name), end_of(known[i]));
  Text names(arena);
  for (int i = 0; i < std::min(3, known.size()); ++i) {
    int* nearest = std::min_element(distances.begin(), distances.end());
    names.add({i == 0 ? "" : ", ", Quoted{known[nearest - distances.begin()]}});
    *nearest = INT_MAX;
  }
  return names.view();
}

ONNX2LITE_DETAIL_END
