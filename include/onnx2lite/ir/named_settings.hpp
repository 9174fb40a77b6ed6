// Options that go by the name of a tensor.
#pragma once

#include "onnx2lite/ir/refusal.hpp"

#include <numeric>

ONNX2LITE_DETAIL_BEGIN

/// The last setting for this name, else the last one for all, whose name is empty.
template <class T>
const T* setting_for(const std::vector<Named<T>>& settings, std::string_view name) {
  const T* named = nullptr;
  const T* general = nullptr;
  for (const Named<T>& setting : settings) {
    if (setting.name == name) named = &setting.value;
    if (setting.name.empty()) general = &setting.value;
  }
  return named ? named : general;
}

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

/// Refuses a name that is not among `known`, and suggests the nearest ones.
inline void require_known(Graph& graph, const char* kind, std::string_view name,
                          Span<const std::string_view> known) {
  if (name.empty() || contains(known, name)) return;
  if (!kExplains) refuse(graph.arena, ErrorCode::InvalidOption, {name});
  static constexpr std::size_t kCompared = 100;
  const Span<int> distances = graph.arena.array<int>(known.size());
  const auto end_of = [](std::string_view text) {
    text.remove_prefix(text.size() - std::min(text.size(), kCompared));
    return text;
  };
  for (int i = 0; i < known.size(); ++i)
    distances[i] = edit_distance(graph.arena, end_of(name), end_of(known[i]));
  Text hint(graph.arena);
  for (int i = 0; i < std::min(3, known.size()); ++i) {
    int* nearest = std::min_element(distances.begin(), distances.end());
    hint.add({i == 0 ? "; the nearest: " : ", ", Quoted{known[nearest - distances.begin()]}});
    *nearest = INT_MAX;
  }
  refuse(graph.arena, ErrorCode::InvalidOption,
         {"the model has no ", kind, " ", Quoted{name}, hint.view()});
}

ONNX2LITE_DETAIL_END
