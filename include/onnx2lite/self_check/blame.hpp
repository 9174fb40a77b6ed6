// Finds the rule without which the self-check passes, by converting again with fewer rewrites.
#pragma once

#include "onnx2lite/driver/driver.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

struct Retry {
  bool is_converted;
  bool fails_check;
  const char* last_rule;
};

/// With `stop_after` set, its own self-check looks for no rule.
inline Retry convert_again(const Conversion& first, int64_t stop_after, const char* disabled) {
  Options options = first.options;
  options.debugging.stop_after = stop_after;
  if (disabled) options.debugging.disabled_rules.emplace_back(disabled);
  options.dump_ir = nullptr;
  Driver driver(options, nullptr);
  const bool is_converted = driver.preview(*first.source, Phase::Check) != nullptr;
  return {is_converted, !is_converted && driver.failure().code == ErrorCode::SelfCheckFailed,
          driver.conversion().last_rule};
}

/// What the user can do about a failed check, to follow its cause.
inline std::string_view remedy(Graph& graph) {
  const Conversion& conversion = graph.conversion;
  if (conversion.options.debugging.stop_after) return {};
  const char* rule = nullptr;
  int64_t right = -1;
  int64_t wrong = conversion.rewrite_count + 1;
  while (wrong - right > 1) {
    const int64_t middle = (right + wrong) / 2;
    const Retry retry = convert_again(conversion, middle, nullptr);
    (retry.fails_check ? wrong : right) = middle;
    if (retry.fails_check) rule = retry.last_rule;
  }
  if (!rule) return " No rule that can be disabled is at fault.";
  if (!convert_again(conversion, INT64_MAX, rule).is_converted)
    return format(graph.arena,
                  {" It begins with the rule ", rule, ", but is refused without it too."});
  return format(graph.arena,
                {" The rule ", rule, " is at fault: --disable-rule ", rule, " avoids it."});
}

}  // namespace self_check
ONNX2LITE_DETAIL_END
