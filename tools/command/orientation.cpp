// stb_image skips EXIF. libexif and Exiv2 are under the LGPL and the GPL, which would bind the
// static command and the wheel, so the one tag is read here.
#include "orientation.hpp"

#include <cstdint>
#include <string_view>

namespace onnx2lite::command {
namespace {

using namespace std::string_view_literals;

/// Empty past the end, so that damaged data gives zeros.
std::string_view part(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) return {};
  return bytes.substr(static_cast<std::size_t>(offset), static_cast<std::size_t>(size));
}

std::uint64_t number_in(std::string_view bytes, bool is_big_endian = true) {
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    number =
        number << 8 | static_cast<std::uint8_t>(bytes[is_big_endian ? i : bytes.size() - 1 - i]);
  return number;
}

/// A segment is a marker and a length that counts itself. The pixels follow the one called SOS.
std::string_view exif_of_jpeg(std::string_view file) {
  constexpr std::uint64_t kApp1 = 0xFFE1;
  constexpr std::uint64_t kSos = 0xFFDA;
  constexpr std::uint64_t kFill = 0xFFFF;
  constexpr std::string_view kName = "Exif\0\0"sv;
  for (std::uint64_t at = 2;;) {
    const std::uint64_t marker = number_in(part(file, at, 2));
    const std::uint64_t length = number_in(part(file, at + 2, 2));
    if (marker < 0xFF00 || marker == kSos) return {};
    const std::string_view content = part(file, at + 4, length - 2);
    if (marker == kApp1 && part(content, 0, kName.size()) == kName)
      return content.substr(kName.size());
    at += marker == kFill ? 1 : 2 + length;
  }
}

/// A chunk is a length, a name, its content and a checksum.
std::string_view exif_of_png(std::string_view file) {
  for (std::uint64_t at = 8; at < file.size();) {
    const std::uint64_t length = number_in(part(file, at, 4));
    if (part(file, at + 4, 4) == "eXIf") return part(file, at + 8, length);
    at += 12 + length;
  }
  return {};
}

/// EXIF is a TIFF header and directories of 12-byte entries. The first is the main image's.
std::uint64_t orientation_tag(std::string_view exif) {
  constexpr std::uint64_t kOrientation = 0x0112;
  constexpr std::uint64_t kLong = 4;  // The type should be SHORT, but not all writers heed that.
  const auto read = [&](std::uint64_t offset, std::uint64_t size) {
    return number_in(part(exif, offset, size), part(exif, 0, 2) == "MM");
  };
  if (read(2, 2) != 42) return 0;
  const std::uint64_t directory = read(4, 4);
  for (std::uint64_t i = 0; i < read(directory, 2); ++i) {
    const std::uint64_t entry = directory + 2 + 12 * i;
    if (read(entry, 2) == kOrientation) return read(entry + 8, read(entry + 2, 2) == kLong ? 4 : 2);
  }
  return 0;
}

}  // namespace

Orientation orientation_of(Bytes file) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  std::string_view exif;
  if (part(bytes, 0, 2) == "\xFF\xD8") exif = exif_of_jpeg(bytes);
  if (part(bytes, 0, 4) == "\x89PNG") exif = exif_of_png(bytes);
  const std::uint64_t tag = orientation_tag(exif);
  const auto is_any_of = [&](auto... tags) { return ((tag == tags) || ...); };
  return {is_any_of(5U, 6U, 7U, 8U), is_any_of(2U, 3U, 6U, 7U), is_any_of(3U, 4U, 7U, 8U)};
}

}  // namespace onnx2lite::command
