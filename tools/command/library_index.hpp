// The library's own source, in pieces. scripts/index_library.py writes the table during the build.
#pragma once

#include <string_view>

#include "onnx2lite/api/target.hpp"
#include "onnx2lite/api/view.hpp"

namespace onnx2lite::command {

struct LibraryIndex {
  static constexpr int kNoPiece = -1;

  /// A header, a namespace, a declaration or a part of one; or a named group of those.
  struct Piece {
    const char* name;  ///< Such as "ops::Conv", "pass Fuse" or "rule l2_norm", or empty.
    int parent;
    /// It is kept only if its parent is, as a member is. Any other piece brings its parent along.
    bool follows_parent;
    int first_need;  ///< In `needs`.
    int last_need;
  };

  /// In the order of the source. One of kNoPiece is in every cut.
  struct Segment {
    int piece;
    std::size_t size;
  };

  struct Enumerator {
    std::string_view type;
    int value;
    std::string_view name;
  };

  struct Backend {
    Target target;
    std::string_view definition;  ///< Such as "micro::Definition".
  };

  View<Piece> pieces;
  View<int> needs;
  View<Segment> segments;
  View<Enumerator> enumerators;  ///< Of the types that options have.
  View<Backend> backends;
  const char* text;  ///< Of all segments.
  const char* licence;
};

extern const LibraryIndex kLibrary;

}  // namespace onnx2lite::command
