#include "files.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <random>
#include <set>

#include "failure.hpp"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace onnx2lite::command {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32

constexpr const char* kNullDevice = "NUL";

std::FILE* open_file(const Path& path, const char* mode) {
  return _wfopen(path.c_str(), Path(mode).c_str());
}
void remove_file(const Path::value_type* path) { _wremove(path); }
bool may_write(const Path& path) { return _waccess(path.c_str(), 2) == 0; }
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

constexpr const char* kNullDevice = "/dev/null";

std::FILE* open_file(const Path& path, const char* mode) { return std::fopen(path.c_str(), mode); }
void remove_file(const char* path) { unlink(path); }
bool may_write(const Path& path) { return access(path.c_str(), W_OK) == 0; }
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

void handle_unless_ignored(int signal) {
  if (std::signal(signal, SIG_IGN) != SIG_IGN) std::signal(signal, on_interrupt);
}

[[noreturn]] void cannot_write(const Path& path, const std::string& cause) {
  throw Failure("cannot write " + path.u8string() + ": " + cause);
}

/// Whether it lies in /dev/fd, or in a process's folder of that kind.
bool is_descriptor(const Path& link) {
  std::error_code error;
  const Path folder = fs::canonical(fs::absolute(link).parent_path(), error);
  return folder == "/dev/fd" ||
         (folder.filename() == "fd" && folder.u8string().rfind("/proc/", 0) == 0);
}

/// A link stays a link, even if it leads nowhere yet. True if it stands for an open file.
bool follow_links(Path& path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; fs::is_symlink(path, error); ++links) {
    if (is_descriptor(path)) return true;
    if (links == kMostLinks) cannot_write(path, "its links form a loop");
    path = path.parent_path() / fs::read_symlink(path);
  }
  return false;
}

/// The same, and true also for a pipe or a device. These are written in place.
bool leads_to_stream(Path& path) {
  std::error_code error;
  return follow_links(path) || fs::is_other(path, error);
}

/// The file that writing to a path would make.
Path destination_of(Path path) {
  follow_links(path);
  std::error_code error;
  const Path folder = fs::weakly_canonical(fs::absolute(path, error).parent_path(), error);
  return error ? path : folder / path.filename();
}

void list_files(const Path& folder, std::set<Path>& seen, std::vector<Path>& files) {
  if (!seen.insert(fs::canonical(folder)).second) return;
  const std::set<Path> entries{fs::directory_iterator(folder), fs::directory_iterator()};
  for (const Path& entry : entries) {
    std::error_code error;
    if (entry.filename().u8string()[0] == '.') continue;
    if (fs::is_directory(entry, error)) list_files(entry, seen, files);
    if (fs::is_regular_file(entry, error)) files.push_back(entry);
  }
}

}  // namespace

InputFile::InputFile(const Path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw Failure(path.u8string() + " is a folder, not a file");
  std::FILE* file = path == "-" ? stdin : open_file(path, "rb");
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
  const Path path = path_of(location);
  std::error_code error;
  if (files_.count(path) == 0) {
    if (!fs::is_regular_file(path, error)) return {};
    const Path real = fs::canonical(path, error);
    const Path inside = real.lexically_relative(fs::canonical(folder_, error));
    const bool is_beside_model = real.parent_path() == fs::canonical(model_, error).parent_path();
    if (real.empty() || (!is_beside_model && (inside.empty() || *inside.begin() == "..")))
      throw Failure(path.u8string() +
                    " is a link that leads out of the model's folder; copy the file there");
    files_.emplace(path, std::make_unique<InputFile>(path));
  }
  return files_[path]->bytes();
}

void ExternalFiles::release(Bytes range) const {
  for (const auto& [path, file] : files_) file->release(range);
}

Path ExternalFiles::path_of(std::string_view location) const {
  return folder_ / fs::u8path(location).lexically_normal();
}

OutputFile::OutputFile(const Path& path) : path_(path) {
  std::error_code error;
  if (is_standard_output(path)) {
    use_binary_mode(file_ = stdout);
    return;
  }
  if (fs::is_directory(path, error)) cannot_write(path, "it is a folder");
  const bool is_stream = leads_to_stream(path_);
  if (!is_stream) {
    temporary_ =
        path_.parent_path() / (".onnx2lite-" + std::to_string(std::random_device()()) + ".tmp");
    exchange_unfinished(nullptr, temporary_.c_str());
  }
  file_ = is_stream ? open_file(path_, "ab") : open_file(temporary_, "wb");
  if (!file_) {
    exchange_unfinished(temporary_.c_str(), nullptr);
    fail();
  }
  if (const fs::file_status old = fs::status(path_, error); !is_stream && fs::exists(old))
    fs::permissions(temporary_, old.permissions(), error);
}

OutputFile::~OutputFile() {
  if (file_ && file_ != stdout) std::fclose(file_);
  if (!temporary_.empty()) remove_file(temporary_.c_str());
  exchange_unfinished(temporary_.c_str(), nullptr);
}

void OutputFile::write(Bytes bytes) {
  if (!FileSink(file_).write(bytes)) fail();
}

void OutputFile::close() {
  std::FILE* const file = std::exchange(file_, nullptr);
  if (file && (file == stdout ? std::fflush(file) : std::fclose(file)) != 0) fail();
}

void OutputFile::commit() {
  close();
  std::error_code error;
  if (!temporary_.empty()) fs::rename(temporary_, path_, error);
  if (error) cannot_write(path_, error.message());
}

void OutputFile::fail() const { cannot_write(path_, std::strerror(errno)); }

void check_writable(const Path& path) {
  if (is_standard_output(path)) return;
  Path target = path;
  const bool is_stream = leads_to_stream(target);
  if (!may_write(target) && (is_stream || errno != ENOENT))
    cannot_write(path, std::strerror(errno));
  if (!is_stream) const OutputFile trial(path);
}

std::vector<Path> files_below(const Path& folder) {
  std::set<Path> seen;
  std::vector<Path> files;
  list_files(folder, seen, files);
  return files;
}

std::string lower_case_extension(const Path& path) {
  std::string extension = path.extension().u8string();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

bool is_standard_output(const Path& path) {
  return path == "-" || is_same_file(path, "/dev/stdout");
}

bool may_read(const Path& path) {
  std::FILE* const file = open_file(path, "rb");
  return file && std::fclose(file) == 0;
}

bool is_null_device(const Path& path) {
  return destination_of(path) == destination_of(kNullDevice);
}

bool is_same_file(const Path& a, const Path& b) {
  std::error_code error;
  if (fs::is_regular_file(a, error) || fs::is_regular_file(b, error))
    return fs::equivalent(a, b, error);
  return destination_of(a) == destination_of(b);
}

void reserve_standard_streams() {
#ifndef _WIN32
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // It takes the lowest free number. Opened the wrong way round, it fails as a closed one does.
    if (fcntl(stream, F_GETFD) < 0) open(kNullDevice, stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
#endif
}

void clean_up_on_interrupt() {
  for (const int signal : {SIGINT, SIGTERM}) handle_unless_ignored(signal);
#ifndef _WIN32
  for (const int signal : {SIGHUP, SIGQUIT, SIGXCPU}) handle_unless_ignored(signal);
  // A write to a closed pipe, or past the limit of a file's size, then fails like any other.
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
#endif
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

}  // namespace onnx2lite::command
