// Options that go by the name of a tensor.
#pragma once

#include "onnx2lite/ir/refusal.hpp"
#include "onnx2lite/support/spelling.hpp"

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

/// Refuses a name that is not among `known`, and suggests the nearest ones.
inline void require_known(Graph& graph, const char* kind, std::string_view name,
                          Span<const std::string_view> known) {
  if (name.empty() || contains(known, name)) return;
  if (!kExplains) refuse(graph.arena, ErrorCode::InvalidOption, {name});
  refuse(graph.arena, ErrorCode::InvalidOption,
         {"the model has no ", kind, " ", Quoted{name},
          known.empty() ? "" : "; the nearest: ", nearest_names(graph.arena, name, known)});
}

ONNX2LITE_DETAIL_END
