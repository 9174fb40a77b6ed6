#include "archive.hpp"

#include <unzip.h>
#include <zip.h>

#include <algorithm>

#include "failure.hpp"

namespace onnx2lite::command {
namespace {

void require_intact(bool condition) {
  if (!condition) throw Failure("the calibration archive is cut off or damaged");
}

Archive::Cursor& cursor_of(void* stream) { return *static_cast<Archive::Cursor*>(stream); }

zlib_filefunc64_def functions_on(Archive::Cursor& start) {
  zlib_filefunc64_def functions{};
  functions.opaque = &start;
  functions.zopen64_file = [](void* opaque, const void*, int) { return opaque; };
  functions.zclose_file = functions.zerror_file = [](void*, void*) { return 0; };
  functions.ztell64_file = [](void*, void* stream) -> ZPOS64_T {
    return cursor_of(stream).position;
  };
  functions.zread_file = [](void*, void* stream, void* out, uLong size) {
    Archive::Cursor& cursor = cursor_of(stream);
    size = static_cast<uLong>(std::min<std::uint64_t>(size, cursor.bytes.size() - cursor.position));
    std::copy_n(cursor.bytes.data() + cursor.position, size, static_cast<std::uint8_t*>(out));
    cursor.position += size;
    return size;
  };
  functions.zseek64_file = [](void*, void* stream, ZPOS64_T offset, int origin) {
    Archive::Cursor& cursor = cursor_of(stream);
    offset += origin == ZLIB_FILEFUNC_SEEK_SET   ? 0
              : origin == ZLIB_FILEFUNC_SEEK_CUR ? cursor.position
                                                 : cursor.bytes.size();
    if (offset > cursor.bytes.size()) return -1L;
    cursor.position = offset;
    return 0L;
  };
  return functions;
}

/// The end of a file, from `start` on.
struct Tail {
  std::uint64_t start = 0;
  std::size_t position = 0;
  std::vector<std::uint8_t> bytes = {};
};

zlib_filefunc64_def functions_on(Tail& empty) {
  zlib_filefunc64_def functions{};
  functions.opaque = &empty;
  functions.zopen64_file = [](void* opaque, const void*, int) { return opaque; };
  functions.zclose_file = functions.zerror_file = [](void*, void*) { return 0; };
  functions.ztell64_file = [](void*, void* stream) -> ZPOS64_T {
    return static_cast<Tail*>(stream)->start + static_cast<Tail*>(stream)->position;
  };
  functions.zwrite_file = [](void*, void* stream, const void* data, uLong size) {
    Tail& tail = *static_cast<Tail*>(stream);
    tail.bytes.resize(std::max<std::size_t>(tail.bytes.size(), tail.position + size));
    std::copy_n(static_cast<const std::uint8_t*>(data), size, tail.bytes.data() + tail.position);
    tail.position += size;
    return size;
  };
  // It only goes back to a member's header, to put in the size and the CRC.
  functions.zseek64_file = [](void*, void* stream, ZPOS64_T offset, int origin) {
    Tail& tail = *static_cast<Tail*>(stream);
    if (origin != ZLIB_FILEFUNC_SEEK_SET || offset - tail.start > tail.bytes.size()) return -1L;
    tail.position = static_cast<std::size_t>(offset - tail.start);
    return 0L;
  };
  return functions;
}

}  // namespace

std::vector<std::uint8_t> stored_archive(View<AttachedFile> files, std::uint64_t offset) {
  Tail tail{offset};
  zlib_filefunc64_def functions = functions_on(tail);
  const zipFile archive = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions);
  zip_fileinfo earliest{};
  earliest.tmz_date.tm_year = 1980;
  earliest.tmz_date.tm_mday = 1;
  const bool has_all = std::all_of(files.begin(), files.end(), [&](const AttachedFile& file) {
    return zipOpenNewFileInZip(archive, std::string(file.name).c_str(), &earliest, nullptr, 0,
                               nullptr, 0, nullptr, /*method=*/0, /*level=*/0) == ZIP_OK &&
           zipWriteInFileInZip(archive, file.bytes.data(),
                               static_cast<unsigned>(file.bytes.size())) == ZIP_OK &&
           zipCloseFileInZip(archive) == ZIP_OK;
  });
  if (zipClose(archive, nullptr) != ZIP_OK || !has_all) return {};
  return std::move(tail.bytes);
}

Archive::Archive(Bytes bytes) : cursor_{bytes} {
  zlib_filefunc64_def functions = functions_on(cursor_);
  handle_ = unzOpen2_64("", &functions);
  require_intact(handle_ != nullptr);
}

Archive::~Archive() { unzClose(handle_); }

std::vector<Member> Archive::members() {
  std::vector<Member> list;
  for (int status = unzGoToFirstFile(handle_); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(handle_)) {
    unz_file_info64 info;
    char name[1024] = {};
    require_intact(status == UNZ_OK &&
                   unzGetCurrentFileInfo64(handle_, &info, name, sizeof(name) - 1, nullptr, 0,
                                           nullptr, 0) == UNZ_OK);
    constexpr std::uint64_t kBestCompression = 1032;
    require_intact(info.uncompressed_size / kBestCompression <= cursor_.bytes.size());
    list.push_back({name, info.uncompressed_size, unzGetOffset64(handle_)});
  }
  return list;
}

void Archive::open(const Member& member) {
  require_intact(unzSetOffset64(handle_, member.position) == UNZ_OK &&
                 unzOpenCurrentFile(handle_) == UNZ_OK);
  left_ = member.size;
}

void Archive::read(std::uint8_t* out, std::uint64_t size) {
  while (size > 0) {
    const int count = unzReadCurrentFile(
        handle_, out, static_cast<unsigned>(std::min<std::uint64_t>(size, 1 << 30)));
    require_intact(count > 0);
    out += count;
    size -= static_cast<unsigned>(count);
    left_ -= static_cast<unsigned>(count);
    if (left_ == 0 && unzCloseCurrentFile(handle_) != UNZ_OK)
      throw Failure("the calibration archive is damaged: a CRC is wrong");
  }
}

}  // namespace onnx2lite::command
