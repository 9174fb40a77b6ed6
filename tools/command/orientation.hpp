// Which way up a photograph is stored.
#pragma once

#include "onnx2lite/api/view.hpp"

namespace onnx2lite::command {

/// How the stored pixels become upright: their axes are swapped first, and then mirrored.
struct Orientation {
  bool swaps_axes = false;
  bool mirrors_columns = false;
  bool mirrors_rows = false;
};

/// By the EXIF data of a JPEG or PNG file. Without any, or if that is damaged, it is upright.
Orientation orientation_of(Bytes file);

}  // namespace onnx2lite::command
