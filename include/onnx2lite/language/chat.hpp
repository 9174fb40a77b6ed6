// What LiteRT-LM needs beside a model.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace onnx2lite {

struct Chat {
  std::string tokenizer;        ///< The text of a tokenizer.json.
  std::string prompt_template;  ///< In the dialect of LiteRT-LM.
  std::vector<std::int32_t> stop_tokens;
  std::optional<std::int32_t> start_token;  ///< Goes before the first prompt.
  std::int32_t most_tokens = 0;             ///< Of a whole conversation.
  std::int32_t vocabulary = 0;              ///< How many logits the tokenizer needs at the least.
};

}  // namespace onnx2lite
