// Cuts the library's source down to what a selection needs.
#include <map>
#include <set>
#include <sstream>

#include "firmware.hpp"
#include "library_index.hpp"
#include "onnx2lite/support/hash_table.hpp"
#include "onnx2lite/version.hpp"
#include "selection_text.hpp"
#include "source_text.hpp"

namespace onnx2lite::command {
namespace {

using Piece = LibraryIndex::Piece;

/// The new text of declarations, by name. What that needs must be asked for.
using Replacements = std::map<std::string_view, std::string>;

const Piece& piece_at(int number) { return kLibrary.pieces[static_cast<std::size_t>(number)]; }

class Cut {
 public:
  Cut(const std::set<std::string, std::less<>>& wanted, Replacements replacements)
      : replacements_(std::move(replacements)) {
    for (std::size_t i = 0; i < kLibrary.pieces.size(); ++i) {
      if (wanted.count(kLibrary.pieces[i].name) != 0) ask_for(static_cast<int>(i));
    }
    while (!queue_.empty()) {
      const int number = queue_.back();
      queue_.pop_back();
      consider(number);
    }
  }

  std::string text() const {
    std::string text;
    std::vector<bool> is_written(kLibrary.pieces.size());
    const char* next = kLibrary.text;
    for (const auto& [number, size] : kLibrary.segments) {
      const std::string_view segment(std::exchange(next, next + size), size);
      if (number == LibraryIndex::kNoPiece) {
        text += segment;
      } else if (states_[static_cast<std::size_t>(number)] == State::Kept) {
        const auto replacement = replacements_.find(piece_at(number).name);
        if (replacement == replacements_.end()) {
          text += segment;
        } else if (!is_written[static_cast<std::size_t>(number)]) {
          text += replacement->second;
        }
        is_written[static_cast<std::size_t>(number)] = true;
      }
    }
    return text;
  }

 private:
  enum class State : std::uint8_t { Unwanted, Wanted, Kept };

  State& state_of(int number) { return states_[static_cast<std::size_t>(number)]; }

  void ask_for(int number) {
    if (number == LibraryIndex::kNoPiece || state_of(number) != State::Unwanted) return;
    state_of(number) = State::Wanted;
    queue_.push_back(number);
  }

  void consider(int number) {
    const Piece& piece = piece_at(number);
    if (piece.follows_parent && state_of(piece.parent) != State::Kept)
      return waiting_[piece.parent].push_back(number);
    state_of(number) = State::Kept;
    ask_for(piece.parent);
    if (replacements_.count(piece.name) != 0) return;
    queue_.insert(queue_.end(), waiting_[number].begin(), waiting_[number].end());
    for (int i = piece.first_need; i < piece.last_need; ++i)
      ask_for(kLibrary.needs[static_cast<std::size_t>(i)]);
  }

  Replacements replacements_;
  std::vector<State> states_ = std::vector<State>(kLibrary.pieces.size());
  std::vector<int> queue_;
  std::map<int, std::vector<int>> waiting_;  ///< For their parent.
};

/// Closes the gaps that the pieces which are gone have left, and lets headers that follow each
/// other share one opening of the namespace.
std::string tidied(const std::string& source) {
  std::string text;
  std::size_t open_end = std::string::npos;  // Where a closing is that only comments follow.
  constexpr std::string_view kEnd = "ONNX2LITE_DETAIL_END\n";
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    const bool follows_gap = text.size() < 2 || text.compare(text.size() - 2, 2, "\n\n") == 0;
    if ((line.empty() && follows_gap) || line.find("// clang-format o") != std::string::npos)
      continue;
    if (line == "ONNX2LITE_DETAIL_BEGIN" && open_end != std::string::npos) {
      text.erase(std::exchange(open_end, std::string::npos), kEnd.size());
      continue;
    }
    if (!line.empty() && line.rfind("//", 0) != 0) open_end = std::string::npos;
    if (line + "\n" == kEnd) open_end = text.size();
    text.append(line).append("\n");
  }
  return text;
}

/// A tab for each level and two for a continued line, which saves a twentieth of the bytes.
std::string indented_by_tabs(const std::string& source) {
  struct Level {
    std::size_t spaces;
    std::size_t tabs;
  };
  std::vector<Level> levels = {{0, 0}};
  std::string text;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line); text += '\n') {
    const std::size_t spaces = line.find_first_not_of(' ');
    if (spaces == std::string::npos) continue;
    while (levels.back().spaces > spaces) levels.pop_back();
    const Level outer = levels.back();
    const std::size_t steps = std::min<std::size_t>((spaces - outer.spaces) / 2, 2);
    if (steps > 0) levels.push_back({spaces, outer.tabs + steps});
    text.append(levels.back().tabs, '\t').append(line, spaces);
  }
  return text;
}

std::string as_comment(std::string_view text) {
  std::string comment;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);)
    comment.append(line.empty() ? "//" : "// ").append(line).append("\n");
  return comment;
}

/// Quoted where it has a character that could end the comment, or continue it.
std::string as_word(const std::string& argument) {
  const bool is_plain = detail::all_of(
      argument, [](char c) { return c > ' ' && c < '\x7F' && c != '\\' && c != '"' && c != '?'; });
  return is_plain && !argument.empty() ? argument : string_literal(argument);
}

std::string first_comment(const std::vector<std::string>& arguments) {
  std::string text = "This is its library " ONNX2LITE_VERSION_STRING
                     ", cut down to what some models need, by\n\n  onnx2lite";
  for (const std::string& argument : arguments) text.append(" ").append(as_word(argument));
  text +=
      "\n\nAllOps, AllPasses and default_options() stand for what those models and flags need, so\n"
      "onnx2lite::convert(bytes) writes the command's file. Any other model is converted rightly "
      "or\n"
      "refused. ONNX2LITE_THIN only declares convert(), for a program that compiles it once.\n\n";
  return std::string(kFirmwareMark) + "\n" + as_comment(text.append(kLibrary.licence));
}

/// It keeps the code of two cuts apart in one program.
std::string mark_of(const std::string& source) {
  std::ostringstream mark;
  mark << "_cut" << std::hex << detail::Hasher().add_bytes(source.data(), source.size()).finish();
  return mark.str();
}

std::string definition_of(Target target) {
  const auto is_its = [&](const LibraryIndex::Backend& one) { return one.target == target; };
  return std::string(
      std::find_if(kLibrary.backends.begin(), kLibrary.backends.end(), is_its)->definition);
}

}  // namespace

std::string cut_header(const Selection& selection, Target target,
                       const std::vector<std::string>& arguments) {
  std::set<std::string, std::less<>> wanted = {"onnx2lite/thin.hpp", "onnx2lite/onnx2lite.hpp",
                                               "EveryOp", "Registry", definition_of(target)};
  wanted.insert(selection.ops.begin(), selection.ops.end());
  for (const std::string& header : selection.headers) wanted.insert("onnx2lite/" + header + ".hpp");
  if (target == Target::Micro) wanted.emplace("onnx2lite/micro_resolver.hpp");
  for (const std::string& pass : selection.passes) wanted.insert("pass " + pass);
  for (const std::string& rule : selection.rules) wanted.insert("rule " + rule);
  if (selection.has_open_sizes) wanted.emplace("open sizes");

  Replacements replacements = {
      {"AllOps", "\nusing AllOps = " + type_list("OpSet", "", selection.ops) + ";\n"},
      {"pipeline::All", "\nusing All = " + type_list("Passes", "", selection.passes) + ";\n"},
      {"Backends", "\nusing Backends = Registry<" + definition_of(target) + ">;\n"},
      {"kDefaultVerifier", "inline constexpr Verify kDefaultVerifier = nullptr;\n"},
      {"default_options",
       "\n/// What convert() uses if it is given none.\n"
       "static inline Options default_options() " +
           options_body(selection)}};
  const std::string source = indented_by_tabs(tidied(Cut(wanted, std::move(replacements)).text()));
  return first_comment(arguments) + "#pragma once\n\n#define ONNX2LITE_CUT " + mark_of(source) +
         (selection.has_open_sizes
              ? "\n"
              : "\n#ifndef ONNX2LITE_FIXED_SIZES\n#define ONNX2LITE_FIXED_SIZES\n#endif\n") +
         "\n" + source;
}

}  // namespace onnx2lite::command
