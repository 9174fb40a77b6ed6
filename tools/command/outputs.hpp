// The files that one run writes.
#pragma once

#include <list>

#include "files.hpp"

namespace onnx2lite::command {

/// Fails if a path cannot be written, is one of the inputs or any ONNX model, or is the same file
/// as another one.
void check_outputs(const std::vector<Path>& outputs, const std::vector<Path>& inputs);

/// Fails if a source file is there that onnx2lite did not write. It may be somebody's work.
void check_is_ours(const Path& path);

/// None appears before all are written.
class Outputs {
 public:
  OutputFile& open(const Path& path) { return files_.emplace_back(path); }

  void discard() { files_.clear(); }

  void commit() {
    for (OutputFile& file : files_) file.close();
    for (OutputFile& file : files_) file.commit();
  }

 private:
  std::list<OutputFile> files_;
};

}  // namespace onnx2lite::command
