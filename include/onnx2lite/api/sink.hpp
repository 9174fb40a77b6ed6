// Where the converted file goes.
#pragma once

#include <cstdint>
#include <cstdio>
#include <vector>

#include "onnx2lite/api/view.hpp"

namespace onnx2lite {

/// Receives the file from front to back. Nothing arrives before the model has passed every check.
/// Returning false ends the conversion with ErrorCode::WriteFailed.
class Sink {
 public:
  /// Announces the size of the whole file, once, before the first write.
  virtual bool begin(std::uint64_t /*size*/) { return true; }
  /// The next bytes. They live until the call returns.
  virtual bool write(Bytes bytes) = 0;
  /// These weights have been read, so their pages may leave memory if they lie in a mapped file.
  /// They must stay readable. This may come before begin().
  virtual void done_with(Bytes /*weights*/) {}

 protected:
  ~Sink() = default;
};

/// Appends to a vector, which grows by its own allocator.
class VectorSink final : public Sink {
 public:
  explicit VectorSink(std::vector<std::uint8_t>& bytes) : bytes_(&bytes) {}

  bool begin(std::uint64_t size) override {
    if (size > bytes_->max_size() - bytes_->size()) return false;
    bytes_->reserve(bytes_->size() + static_cast<std::size_t>(size));
    return true;
  }

  bool write(Bytes bytes) override {
    bytes_->insert(bytes_->end(), bytes.begin(), bytes.end());
    return true;
  }

 private:
  std::vector<std::uint8_t>* bytes_;
};

/// Writes to a file that the caller has opened in binary mode, and closes.
class FileSink final : public Sink {
 public:
  explicit FileSink(std::FILE* file) : file_(file) {}

  bool write(Bytes bytes) override {
    return bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size();
  }

 private:
  std::FILE* file_;
};

}  // namespace onnx2lite
