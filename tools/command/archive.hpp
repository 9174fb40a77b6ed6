// Reads and writes ZIP archives that lie in memory.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "onnx2lite/task/options.hpp"

namespace onnx2lite::command {

struct Member {
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t position = 0;  ///< Of its entry in the directory.
};

/// Reads one member at a time. Throws a Failure if the archive is damaged.
class Archive {
 public:
  explicit Archive(Bytes bytes);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive();

  std::vector<Member> members();
  void open(const Member& member);

  /// Checks the member's CRC with its last byte.
  void read(std::uint8_t* out, std::uint64_t size);

  struct Cursor {
    Bytes bytes;
    std::uint64_t position = 0;
  };

 private:
  Cursor cursor_;
  void* handle_ = nullptr;
  std::uint64_t left_ = 0;
};

/// The files as they are, without compression or dates. It is to begin at `offset` in a file. Empty
/// if it cannot be written.
std::vector<std::uint8_t> stored_archive(View<AttachedFile> files, std::uint64_t offset);

}  // namespace onnx2lite::command
