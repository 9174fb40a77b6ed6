// Which ONNX files a conversion reads, of those that an exporter wrote into a folder.
#pragma once

#include "files.hpp"
#include "settings.hpp"

namespace onnx2lite::command {

struct ModelFiles {
  /// `given` is a folder, or a file. An export's file brings those beside it that a cache needs.
  ModelFiles(const Path& given, const Settings& settings);

  /// The summary's line, unless the one file that was given is all.
  std::string announcement() const;

  Path model;
  Path encoder;               ///< Empty if there is none.
  Path decoder_without_past;  ///< Empty if there is none, or it is not needed.
  bool is_as_given = true;    ///< Of `model`.
};

}  // namespace onnx2lite::command
