// One array in NumPy's format (numpy/lib/format.py), read from front to back.
#pragma once

#include "archive.hpp"
#include "files.hpp"
#include "onnx2lite/calibration/samples.hpp"

namespace onnx2lite::command {

class ArrayStream {
 public:
  /// The whole file, or a member of it. `label` names it in messages.
  ArrayStream(std::shared_ptr<InputFile> file, const Member* member, std::string label);

  /// The next so many positions of the first axis, in C order and little-endian.
  const SampleArray& take(std::int64_t count);

  [[noreturn]] void fail(const std::string& cause) const;

  SampleArray array;      ///< Its type is Undefined if it holds no plain numbers.
  std::int64_t rows = 0;  ///< That are left.

 private:
  void read_header();
  Bytes read(std::uint64_t size);
  void read_in_c_order();
  std::uint64_t bytes_of(std::int64_t count) const;

  std::shared_ptr<InputFile> file_;
  std::unique_ptr<Archive> archive_;
  std::string label_;
  std::uint64_t left_ = 0;
  bool is_big_endian_ = false;
  bool is_fortran_ = false;
  std::vector<std::uint8_t> buffer_;
  std::vector<std::uint8_t> whole_;  ///< Of an array in Fortran order.
};

}  // namespace onnx2lite::command
