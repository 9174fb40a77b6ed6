#include "array_stream.hpp"

#include <regex>

#include "failure.hpp"
#include "samples.hpp"

namespace onnx2lite::command {
namespace {

ElementType type_of(char kind, int bytes) {
  const std::string stem = kind == 'f' ? "float" : kind == 'i' ? "int" : "uint";
  return element_type_named(kind == 'b' ? "bool" : stem + std::to_string(8 * bytes));
}

}  // namespace

ElementType element_type_named(std::string_view name) {
  for (int code = 1; code <= static_cast<int>(ElementType::Uint64); ++code) {
    if (name_of(static_cast<ElementType>(code)) == name) return static_cast<ElementType>(code);
  }
  return ElementType::Undefined;
}

ArrayStream::ArrayStream(std::shared_ptr<InputFile> file, const Member* member, std::string label)
    : file_(std::move(file)),
      label_(std::move(label)),
      left_(member ? member->size : file_->bytes().size()) {
  if (member) {
    archive_ = std::make_unique<Archive>(file_->bytes());
    archive_->open(*member);
  }
  read_header();
}

void ArrayStream::fail(const std::string& cause) const {
  throw Failure("the calibration array " + label_ + " " + cause);
}

void ArrayStream::read_header() {
  constexpr std::uint64_t kLongestHeader = 4096;
  const Bytes start = left_ < 10 ? Bytes() : read(8);
  if (start.empty() || std::memcmp(start.data(), "\x93NUMPY", 6) != 0)
    fail("is no .npy, .npz or .json file and no folder");
  const std::uint64_t length = start[6] == 1 ? detail::load<std::uint16_t>(read(2).data())
                                             : detail::load<std::uint32_t>(read(4).data());
  const Bytes bytes = read(length);
  const std::string header(bytes.begin(), bytes.begin() + std::min(length, kLongestHeader));
  std::smatch match;
  array.type = ElementType::Undefined;
  if (!std::regex_search(header, match, std::regex(R"('descr': *'([<>|=])([fiub])([1248])')")))
    return;
  is_big_endian_ = match[1] == ">";
  array.type = type_of(match.str(2)[0], std::stoi(match[3]));
  is_fortran_ = std::regex_search(header, std::regex("'fortran_order': *True"));
  if (!std::regex_search(header, match, std::regex(R"('shape': *\(([0-9L, ]*)\))")))
    fail("has a damaged header");
  const std::string sizes = match[1];
  const std::regex number("[0-9]{1,12}");
  for (std::sregex_iterator size(sizes.begin(), sizes.end(), number);
       size != std::sregex_iterator(); ++size)
    array.shape.push_back(std::stoll(size->str()));
  rows = array.shape.empty() ? 1 : array.shape[0];
  if (bytes_of(rows) > left_) fail("is cut off or damaged");
  if (bytes_of(rows) < left_)
    fail("has more bytes than its header says; save each array to a file of its own");
}

std::uint64_t ArrayStream::bytes_of(std::int64_t count) const {
  std::int64_t size = detail::saturating_multiply(detail::size_of(array.type), count);
  for (std::size_t axis = 1; axis < array.shape.size(); ++axis)
    size = detail::saturating_multiply(size, array.shape[axis]);
  return static_cast<std::uint64_t>(size);
}

Bytes ArrayStream::read(std::uint64_t size) {
  if (size > left_) fail("is cut off or damaged");
  buffer_.resize(static_cast<std::size_t>(size));
  if (archive_) {
    archive_->read(buffer_.data(), size);
  } else {
    std::copy_n(file_->bytes().end() - left_, size, buffer_.data());
  }
  left_ -= size;
  file_->release(file_->bytes());
  return buffer_;
}

void ArrayStream::read_in_c_order() {
  const Bytes stored = read(left_);
  const auto width = static_cast<std::size_t>(detail::size_of(array.type));
  whole_.resize(stored.size());
  for (std::size_t i = 0; i < stored.size() / width; ++i) {
    std::size_t index = 0;
    std::size_t rest = i;
    for (const std::int64_t length : array.shape) {
      index = index * static_cast<std::size_t>(length) + rest % static_cast<std::size_t>(length);
      rest /= static_cast<std::size_t>(length);
    }
    std::copy_n(stored.data() + i * width, width, whole_.data() + index * width);
  }
}

const SampleArray& ArrayStream::take(std::int64_t count) {
  if (is_fortran_ && whole_.empty()) read_in_c_order();
  if (is_fortran_) {
    const std::uint8_t* first = whole_.data() + whole_.size() - bytes_of(rows);
    buffer_.assign(first, first + bytes_of(count));
  } else {
    read(bytes_of(count));
  }
  const int width = detail::size_of(array.type);
  for (auto element = buffer_.begin(); is_big_endian_ && element != buffer_.end(); element += width)
    std::reverse(element, element + width);
  if (!array.shape.empty()) array.shape[0] = count;
  array.bytes = buffer_;
  rows -= count;
  return array;
}

}  // namespace onnx2lite::command
