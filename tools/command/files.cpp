#include "files.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <random>

#include "failure.hpp"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>
#else
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace onnx2lite::command {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32

std::FILE* open_file(const Path& path, bool for_writing) {
  return _wfopen(path.c_str(), for_writing ? L"wb" : L"rb");
}
void remove_file(const Path::value_type* path) { _wremove(path); }
void use_binary_mode(std::FILE* file) { _setmode(_fileno(file), _O_BINARY); }

Bytes map_file(std::FILE* file) {
  auto* const handle = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file)));
  LARGE_INTEGER size;
  HANDLE mapping = GetFileSizeEx(handle, &size)
                       ? CreateFileMappingW(handle, nullptr, PAGE_READONLY, 0, 0, nullptr)
                       : nullptr;
  if (!mapping) return {};
  const void* start = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
  CloseHandle(mapping);
  return start ? Bytes(start, static_cast<std::size_t>(size.QuadPart)) : Bytes();
}

void unmap(Bytes bytes) { UnmapViewOfFile(bytes.data()); }
void drop_pages(Bytes bytes) {
  VirtualUnlock(const_cast<std::uint8_t*>(bytes.data()), bytes.size());
}

#else

std::FILE* open_file(const Path& path, bool for_writing) {
  return std::fopen(path.c_str(), for_writing ? "wb" : "rb");
}
void remove_file(const char* path) { unlink(path); }
void use_binary_mode(std::FILE* /*file*/) {}

Bytes map_file(std::FILE* file) {
  struct stat status {};
  if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const auto size = static_cast<std::size_t>(status.st_size);
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  return start == MAP_FAILED ? Bytes() : Bytes(start, size);  // NOLINT(performance-no-int-to-ptr)
}

void unmap(Bytes bytes) { munmap(const_cast<std::uint8_t*>(bytes.data()), bytes.size()); }

void drop_pages(Bytes bytes) {
  const std::size_t excess = reinterpret_cast<std::uintptr_t>(bytes.data()) %
                             static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<std::uint8_t*>(bytes.data()) - excess, bytes.size() + excess, MADV_DONTNEED);
}

#endif

/// The temporary files, where a signal handler can see them.
std::array<std::atomic<const Path::value_type*>, 16> unfinished;

void exchange_unfinished(const Path::value_type* from, const Path::value_type* to) {
  for (auto& slot : unfinished) {
    const Path::value_type* expected = from;
    if (slot.compare_exchange_strong(expected, to)) return;
  }
}

void on_interrupt(int signal) {
  for (const auto& slot : unfinished) {
    if (const auto* path = slot.load()) remove_file(path);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

InputFile::InputFile(const Path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw Failure(path.u8string() + " is a folder, not a file");
  std::FILE* file = path == "-" ? stdin : open_file(path, false);
  if (!file) throw Failure("cannot read " + path.u8string() + ": " + std::strerror(errno));
  use_binary_mode(file);
  mapped_ = map_file(file);
  for (std::array<std::uint8_t, 1 << 16> piece{};
       mapped_.empty() && !std::feof(file) && !std::ferror(file);) {
    read_.insert(read_.end(), piece.data(),
                 piece.data() + std::fread(piece.data(), 1, piece.size(), file));
  }
  const bool has_failed = std::ferror(file) != 0;
  if (file != stdin) std::fclose(file);
  if (has_failed) throw Failure("cannot read " + path.u8string());
}

InputFile::~InputFile() {
  if (!mapped_.empty()) unmap(mapped_);
}

void InputFile::release(Bytes range) const {
  if (!std::less()(range.begin(), mapped_.begin()) && !std::less()(mapped_.end(), range.end()))
    drop_pages(range);
}

std::optional<Bytes> ExternalFiles::find(std::string_view location) {
  const Path relative = fs::u8path(location).lexically_normal();
  const bool has_nul = location.find('\0') != std::string_view::npos;
  if (relative.empty() || relative.has_root_path() || *relative.begin() == ".." || has_nul) {
    throw Failure("the model wants external data from outside its folder");
  }
  const Path path = folder_ / relative;
  std::error_code error;
  if (files_.count(path) == 0) {
    if (!fs::is_regular_file(path, error)) return {};
    const Path real = fs::canonical(path, error).lexically_relative(fs::canonical(folder_, error));
    if (real.empty() || *real.begin() == "..")
      throw Failure(path.u8string() +
                    " is a link that leads out of the model's folder; copy the file there");
    files_.emplace(path, std::make_unique<InputFile>(path));
  }
  return files_[path]->bytes();
}

void ExternalFiles::release(Bytes range) const {
  for (const auto& [path, file] : files_) file->release(range);
}

std::vector<Path> ExternalFiles::paths() const {
  std::vector<Path> paths;
  paths.reserve(files_.size());
  for (const auto& [path, file] : files_) paths.push_back(path);
  return paths;
}

OutputFile::OutputFile(const Path& path) : path_(path) {
  std::error_code error;
  if (fs::is_directory(path, error))
    throw Failure("cannot write " + path.u8string() + ": it is a folder");
  if (fs::is_regular_file(path, error)) path_ = fs::canonical(path);  // A link stays a link.
  if (!fs::is_other(path, error)) {
    temporary_ =
        path_.parent_path() / (".onnx2lite-" + std::to_string(std::random_device()()) + ".tmp");
    exchange_unfinished(nullptr, temporary_.c_str());
  }
  file_ = open_file(temporary_.empty() ? path_ : temporary_, true);
  if (!file_) {
    exchange_unfinished(temporary_.c_str(), nullptr);
    fail();
  }
}

OutputFile::~OutputFile() {
  if (file_) std::fclose(file_);
  if (!temporary_.empty()) remove_file(temporary_.c_str());
  exchange_unfinished(temporary_.c_str(), nullptr);
}

void OutputFile::write(Bytes bytes) {
  if (!FileSink(file_).write(bytes)) fail();
}

void OutputFile::close() {
  if (file_ && std::fclose(std::exchange(file_, nullptr)) != 0) fail();
}

void OutputFile::commit() {
  close();
  std::error_code error;
  if (!temporary_.empty()) fs::rename(temporary_, path_, error);
  if (error) throw Failure("cannot write " + path_.u8string() + ": " + error.message());
}

void OutputFile::fail() const {
  throw Failure("cannot write " + path_.u8string() + ": " + std::strerror(errno));
}

bool is_same_file(const Path& a, const Path& b) {
  std::error_code error;
  return fs::equivalent(a, b, error) ||
         fs::absolute(a, error).lexically_normal() == fs::absolute(b, error).lexically_normal();
}

void clean_up_on_interrupt() {
  std::signal(SIGINT, on_interrupt);
  std::signal(SIGTERM, on_interrupt);
#ifndef _WIN32
  std::signal(SIGHUP, on_interrupt);
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails like any other.
#endif
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

}  // namespace onnx2lite::command
