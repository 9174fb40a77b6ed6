// What both fuzzers ask of a result.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <unordered_set>

#include "onnx2lite/api/options.hpp"
#include "onnx2lite/api/result.hpp"

namespace onnx2lite::fuzz {

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline void write_file(const std::string& path, std::string_view content) {
  std::ofstream(path, std::ios::binary) << content;
}

/// Leaves each new file in the folder `written`, if there is one. campaign.py checks it there.
inline void hand_over(Bytes file, const Options& options) {
  static std::unordered_set<std::size_t> seen;
  const std::size_t hash = std::hash<std::string_view>()(text_of(file));
  if (!std::filesystem::is_directory("written") || !seen.insert(hash).second) return;
  const bool is_for_litert =
      options.target != Target::Micro && options.target != Target::EthosU && !options.allow_custom;
  write_file("partial", text_of(file));
  std::filesystem::rename(
      "partial", "written/" + std::to_string(hash) + (is_for_litert ? ".litert" : ".other"));
}

/// Aborts on a refusal that gives no cause, or blames the converter.
inline void check_refusal(const Error& error, Bytes input) {
  const auto speaks_of_fault = [](std::string_view text) {
    return text.find("internal fault") != std::string_view::npos;
  };
  // The fuzzer learns the words that it is compared with, and a message quotes the model's names.
  const bool may_quote = speaks_of_fault(text_of(input));
  if (error.message.empty() || (!may_quote && speaks_of_fault(error.message))) std::abort();
}

}  // namespace onnx2lite::fuzz
