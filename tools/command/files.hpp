// Reading and writing files. This is all that differs between operating systems.
#pragma once

#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnx2lite/api/sink.hpp"

namespace onnx2lite::command {

using Path = std::filesystem::path;

/// A file's bytes: mapped where that is possible, and read where not, as from a pipe. "-" is the
/// standard input.
class InputFile {
 public:
  explicit InputFile(const Path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  Bytes bytes() const { return mapped_.empty() ? Bytes(read_) : mapped_; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes().data()), bytes().size()};
  }
  /// Lets these bytes leave memory, if they lie in the mapping.
  void release(Bytes range) const;

 private:
  Bytes mapped_;
  std::vector<std::uint8_t> read_;
};

/// The files that a model's external data names. None lies outside the model's folder, unless a
/// link leads beside the model's own real file, as in the cache of Hugging Face.
class ExternalFiles {
 public:
  explicit ExternalFiles(const Path& model)
      : model_(model), folder_(model.has_parent_path() ? model.parent_path() : ".") {}

  std::optional<Bytes> find(std::string_view location);
  void release(Bytes range) const;
  /// Where a location lies, whether or not it may be read.
  Path path_of(std::string_view location) const;

 private:
  Path model_;
  Path folder_;
  std::map<Path, std::unique_ptr<InputFile>> files_;
};

/// Writes beside the path, and takes its place only on commit(). Until then a failure, an
/// exception or an interrupt leaves everything as it was.
class OutputFile {
 public:
  explicit OutputFile(const Path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(Bytes bytes);
  /// Fails if any of the bytes could not be written.
  void close();
  void commit();

 private:
  [[noreturn]] void fail() const;

  Path path_;
  Path temporary_;  ///< Empty for a device or pipe, which is written directly.
  std::FILE* file_ = nullptr;
};

/// Fails as writing would, and leaves nothing. A pipe is not opened, as that would wait for a
/// reader.
void check_writable(const Path& path);

/// In a folder and those below it, in order and without hidden ones.
std::vector<Path> files_below(const Path& folder);

std::string lower_case_extension(const Path& path);

/// Whether a path is "-", or names the file that the standard output goes to.
bool is_standard_output(const Path& path);

bool may_read(const Path& path);

bool is_null_device(const Path& path);

/// Also through links, and if the file is yet to be written.
bool is_same_file(const Path& a, const Path& b);

/// Keeps a file from getting the number of a standard stream that is closed, and with it the
/// messages.
void reserve_standard_streams();

/// Makes an interrupt remove the files that are half written. One that is ignored stays so.
void clean_up_on_interrupt();

bool is_terminal(std::FILE* stream);

}  // namespace onnx2lite::command
