// NumPy's formats: numpy/lib/format.py, and PKWARE's APPNOTE.TXT for the archive.
#include <zlib.h>

#include <list>
#include <regex>

#include "failure.hpp"
#include "samples.hpp"

namespace onnx2lite::command {
namespace {

template <class T>
std::uint64_t number_at(Bytes bytes, std::uint64_t offset) {
  if (offset > bytes.size() || sizeof(T) > bytes.size() - offset)
    throw Failure("the calibration archive is cut off or damaged");
  return detail::load<T>(bytes.data() + offset);
}

Bytes part_of(Bytes bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    throw Failure("the calibration data is cut off or damaged");
  return {bytes.data() + offset, static_cast<std::size_t>(size)};
}

/// One array, read from front to back.
class ArrayStream {
 public:
  ArrayStream(std::string name, Bytes bytes, bool is_deflated)
      : rest_(bytes), is_deflated_(is_deflated) {
    array.name = std::move(name);
    inflateInit2(&inflater_, -MAX_WBITS);
  }
  ArrayStream(const ArrayStream&) = delete;
  ArrayStream& operator=(const ArrayStream&) = delete;
  ~ArrayStream() { inflateEnd(&inflater_); }

  void read_header() {
    const Bytes start = rest_.size() < 8 ? Bytes() : read(8);
    if (start.empty() || std::memcmp(start.data(), "\x93NUMPY", 6) != 0)
      throw Failure("the calibration data is no .npy, .npz or .json file and no folder of images");
    const std::uint64_t length =
        start[6] == 1 ? number_at<std::uint16_t>(read(2), 0) : number_at<std::uint32_t>(read(4), 0);
    const Bytes bytes = read(std::min<std::uint64_t>(length, 4096));
    const std::string header(bytes.begin(), bytes.end());
    std::smatch match;
    if (std::regex_search(header, std::regex("'fortran_order': *True")))
      fail("is in Fortran order; save it through np.ascontiguousarray");
    if (!std::regex_search(header, match, std::regex(R"('descr': *'[<|=]([fiub])([1248])')")))
      fail("has a type that is no plain little-endian number");
    const std::string bits = std::to_string(8 * std::stoi(match[2]));
    std::string type = (match[1] == "i" ? "int" : "uint") + bits;
    if (match[1] == "f") type = "float" + bits;
    if (match[1] == "b") type = "bool";
    int code = 1;
    while (code < 14 && name_of(static_cast<ElementType>(code)) != type) ++code;
    array.type = static_cast<ElementType>(code);
    if (code == 14 || !std::regex_search(header, match, std::regex(R"('shape': *\(([0-9L, ]*)\))")))
      fail("has a damaged header");
    const std::string sizes = match[1];
    const std::regex number("[0-9]{1,12}");
    for (std::sregex_iterator size(sizes.begin(), sizes.end(), number);
         size != std::sregex_iterator(); ++size)
      array.shape.push_back(std::stoll(size->str()));
    rows = array.shape.empty() ? 1 : array.shape[0];
  }

  /// How many positions of the first axis make one sample of this input.
  std::int64_t rows_per_sample(const TensorDescription& input) const {
    if (array.shape.size() != input.shape.size())
      return array.shape.size() > input.shape.size() ? 1 : rows;
    return array.shape.empty() ? 1 : std::max(input.shape[0], 1);
  }

  const SampleArray& take(std::int64_t count) {
    if (!array.shape.empty()) array.shape[0] = count;
    std::int64_t size = detail::size_of(array.type);
    for (const std::int64_t length : array.shape) size = detail::saturating_multiply(size, length);
    array.bytes = read(static_cast<std::uint64_t>(size));
    rows -= count;
    return array;
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw Failure("the calibration array " + (array.name.empty() ? "" : "'" + array.name + "' ") +
                  cause);
  }

  SampleArray array;
  std::int64_t rows = 0;  ///< That are left.

 private:
  Bytes read(std::uint64_t size) {
    constexpr std::uint64_t kBestCompression = 1032;
    if (!is_deflated_) {
      const Bytes taken = part_of(rest_, 0, size);
      rest_ = part_of(rest_, size, rest_.size() - size);
      return taken;
    }
    if (size > UINT32_MAX || size / kBestCompression > rest_.size() + 64)
      fail("is cut off or damaged");
    buffer_.resize(static_cast<std::size_t>(size));
    inflater_.next_out = buffer_.data();
    for (inflater_.avail_out = static_cast<uInt>(size); inflater_.avail_out > 0;) {
      inflater_.next_in = const_cast<Bytef*>(rest_.data());
      inflater_.avail_in = static_cast<uInt>(std::min<std::size_t>(rest_.size(), UINT32_MAX));
      if (inflate(&inflater_, Z_SYNC_FLUSH) != Z_OK && inflater_.avail_out > 0)
        fail("is cut off or damaged");
      rest_ = {inflater_.next_in, static_cast<std::size_t>(rest_.end() - inflater_.next_in)};
    }
    return buffer_;
  }

  Bytes rest_;
  bool is_deflated_;
  z_stream inflater_{};
  std::vector<std::uint8_t> buffer_;
};

/// Returns where the next entry of the archive's directory begins.
std::uint64_t open_member(Bytes archive, std::uint64_t entry, std::list<ArrayStream>& streams) {
  const auto short_at = [&](std::uint64_t offset) {
    return number_at<std::uint16_t>(archive, offset);
  };
  std::uint64_t numbers[] = {number_at<std::uint32_t>(archive, entry + 24),
                             number_at<std::uint32_t>(archive, entry + 20),
                             number_at<std::uint32_t>(archive, entry + 42)};
  const std::uint64_t extras = entry + 46 + short_at(entry + 28);
  for (std::uint64_t extra = extras; extra < extras + short_at(entry + 30);
       extra += 4 + short_at(extra + 2)) {
    std::uint64_t wide = extra + 4;
    for (std::uint64_t& number : numbers) {
      if (short_at(extra) == 1 && number == UINT32_MAX)
        number = number_at<std::uint64_t>(archive, std::exchange(wide, wide + 8));
    }
  }
  const auto [size, stored_size, header] = numbers;
  const Bytes name = part_of(archive, entry + 46, short_at(entry + 28));
  std::string text(name.begin(), name.end());
  if (text.size() > 4 && text.substr(text.size() - 4) == ".npy") {
    text.resize(text.size() - 4);
    if (std::regex_match(text, std::regex("arr_[0-9]+")))
      text.clear();  // np.savez was given no names.
    streams.emplace_back(
        text,
        part_of(archive, header + 30 + short_at(header + 26) + short_at(header + 28), stored_size),
        short_at(entry + 10) != 0);
  }
  return extras + short_at(entry + 30) + short_at(entry + 32);
}

void open_archive(Bytes archive, std::list<ArrayStream>& streams) {
  std::uint64_t end = archive.size() - 22;
  while (number_at<std::uint32_t>(archive, end) != 0x06054B50) --end;
  std::uint64_t entry = number_at<std::uint32_t>(archive, end + 16);
  if (entry == UINT32_MAX)
    entry = number_at<std::uint64_t>(archive, number_at<std::uint64_t>(archive, end - 12) + 48);
  while (number_at<std::uint32_t>(archive, entry) == 0x02014B50)
    entry = open_member(archive, entry, streams);
}

struct Arrays {
  explicit Arrays(const Path& path) : file(path) {
    const Bytes bytes = file.bytes();
    const bool is_archive = bytes.size() > 2 && bytes[0] == 'P' && bytes[1] == 'K';
    if (is_archive) {
      open_archive(bytes, streams);
    } else {
      streams.emplace_back("", bytes, false);
    }
    for (ArrayStream& stream : streams) stream.read_header();
  }

  std::vector<SampleArray> next(View<TensorDescription> inputs, std::uint64_t& count) {
    std::vector<SampleArray> arrays;
    std::size_t position = 0;
    for (ArrayStream& stream : streams) {
      const auto* input =
          std::find_if(inputs.begin(), inputs.end(),
                       [&](const TensorDescription& one) { return one.name == stream.array.name; });
      if (stream.array.name.empty() || (inputs.size() == 1 && streams.size() == 1))
        input = inputs.begin() + std::min(position++, inputs.size());
      if (input == inputs.end()) continue;  // Such as labels.
      file.release(stream.array.bytes);
      const std::int64_t rows = std::max<std::int64_t>(stream.rows_per_sample(*input), 1);
      const auto left = static_cast<std::uint64_t>((stream.rows + rows - 1) / rows);
      if (count == 0) count = left;
      if (left + taken != count)
        stream.fail("has another number of samples than the one before it");
      if (left > 0) arrays.push_back(stream.take(std::min(rows, stream.rows)));
    }
    if (arrays.empty() && taken == 0 && position == 0 && !streams.empty() && !inputs.empty() &&
        streams.front().rows > 0) {
      throw Failure("no calibration array is named after an input, such as '" +
                    std::string(inputs[0].name) + "'");
    }
    ++taken;
    return arrays;
  }

  InputFile file;
  std::list<ArrayStream> streams;
  std::uint64_t taken = 0;
};

}  // namespace

SampleFiles read_arrays(const Path& path) {
  SampleFiles files;
  files.source = [arrays = std::make_shared<Arrays>(path), count = files.count](
                     View<TensorDescription> inputs) { return arrays->next(inputs, *count); };
  return files;
}

}  // namespace onnx2lite::command
