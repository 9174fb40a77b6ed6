// The sizes of the cache and of a prompt's chunks, from the options.
#pragma once

#include "onnx2lite/ir/refusal.hpp"

ONNX2LITE_DETAIL_BEGIN

struct CachePlan {
  explicit CachePlan(Graph& graph) {
    constexpr int64_t kMostPositions = 1 << 24;
    const CacheOptions& given = *graph.options().kv_cache;
    is_open = given.is_for_litert_lm && given.places == 0;
    positions = is_open ? given.context_length : given.places;
    require_option(graph, positions > 1 && positions <= kMostPositions,
                   {"a cache has from 2 to ", kMostPositions, " positions, not ", positions});
    require_option(graph, given.prefill_length >= 0 && given.prefill_length < positions,
                   {"the prefill length must be less than the cache's ", positions, " positions"});
    if (is_open) return;
    prefill_length = given.prefill_length > 0 ? given.prefill_length : usual_prefill_length();
    if (!given.is_for_litert_lm) return;
    // LiteRT-LM refuses a chunk unless its padding fits too. Single tokens always do, but given
    // that choice it takes them for all that is shorter than a chunk.
    const int64_t with_room = (positions + prefill_length + 1) / 2 * 2;
    prefills_single_tokens = with_room > given.context_length;
    if (!prefills_single_tokens) positions = with_room;
    for (const int64_t size : {positions, prefill_length})
      require_option(graph, !is_placeholder(size),
                     {"LiteRT-LM takes the prime ", size, " for a placeholder; choose ", size - 1});
  }

  bool is_open = false;
  int64_t positions = 0;        ///< Of an open cache, the most.
  int64_t prefill_length = -1;  ///< -1 if it is open.
  bool prefills_single_tokens = false;

 private:
  int64_t usual_prefill_length() const {
    int64_t length = 128;
    while (length > 1 && length * 4 > positions) length /= 2;
    return length;
  }

  /// LiteRT-LM puts another size in the place of such a one.
  static bool is_placeholder(int64_t size) {
    constexpr int64_t kLeastPlaceholder = 11;
    for (int64_t divisor = 2; divisor * divisor <= size; ++divisor) {
      if (size % divisor == 0) return false;
    }
    return size >= kLeastPlaceholder;
  }
};

ONNX2LITE_DETAIL_END
