// The whole conversion under libFuzzer. The mutator edits the fields of a model, so that most
// inputs stay well-formed and get past the reader.
#include <random>

#include "onnx2lite/analysis/verify.hpp"
#include "tables.hpp"
#include "verdict.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

namespace {

using namespace onnx2lite;

void put_varint(std::string& out, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

std::uint64_t take_varint(std::string_view& in) {
  std::uint64_t number = 0;
  for (unsigned shift = 0; !in.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(in[0]);
    in.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

struct Field {
  std::uint64_t key;
  std::uint64_t number;
  std::string payload;
};

/// Nothing if the bytes are no message.
std::vector<Field> fields_of(std::string_view in) {
  std::vector<Field> fields;
  while (!in.empty()) {
    Field field{take_varint(in), 0, {}};
    const std::uint64_t wire = field.key & 7;
    const std::uint64_t fixed_size = wire == 5 ? 4 : 0;
    const std::uint64_t size = wire == 2 ? take_varint(in) : fixed_size;
    if (wire == 0) field.number = take_varint(in);
    if (field.key < 8 || field.key > 255 || (wire != 0 && wire != 2 && wire != 5) ||
        size > in.size())
      return {};
    field.payload = in.substr(0, size);
    in.remove_prefix(size);
    fields.push_back(field);
  }
  return fields;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::string mutated(std::string_view message, int depth) {
    std::vector<Field> fields = fields_of(message);
    if (fields.empty() || depth > 12) return mutated_bytes(std::string(message));
    auto chosen = fields.begin() + static_cast<std::ptrdiff_t>(below(fields.size()));
    const auto is_graph = [](const Field& field) { return field.key == (7 << 3 | 2); };
    if (depth == 0 && below(10) > 0 && detail::any_of(fields, is_graph))
      chosen = std::find_if(fields.begin(), fields.end(), is_graph);
    const Field& other = fields[below(fields.size())];
    const std::size_t action = below(depth == 0 ? 200 : 14);
    if (action == 0) {
      fields.erase(chosen);
    } else if (action == 1) {
      fields.push_back(*chosen);
    } else if (action == 2 && (other.key & 7) == (chosen->key & 7)) {
      *chosen = {chosen->key, other.number, other.payload};
    } else if (depth == 2 && chosen->key == (4 << 3 | 2)) {
      chosen->payload =
          command::all_ops()[static_cast<int>(
                                 below(static_cast<std::size_t>(command::all_ops().size())))]
              .info->op_type;
    } else {
      chosen->number = odd_number();
      if ((chosen->key & 7) != 0)
        chosen->payload = mutated(chosen->payload, (chosen->key & 7) == 2 ? depth + 1 : 99);
    }
    std::string out;
    for (const Field& field : fields) {
      put_varint(out, field.key);
      if ((field.key & 7) != 5)
        put_varint(out, (field.key & 7) == 0 ? field.number : field.payload.size());
      out += field.payload;
    }
    return out;
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }

  std::uint64_t odd_number() {
    constexpr int64_t kEdges[] = {
        100, 4096, 65536, 1 << 24, INT32_MAX, INT32_MIN, int64_t{1} << 32, INT64_MAX, INT64_MIN};
    return static_cast<std::uint64_t>(below(4) == 0 ? kEdges[below(std::size(kEdges))]
                                                    : static_cast<int64_t>(below(17)) - 3);
  }

  /// Keeps the length, as a tensor's data must.
  std::string mutated_bytes(std::string bytes) {
    if (bytes.size() % 8 == 0 && !bytes.empty() && below(2) == 0) {
      detail::store(&bytes[8 * below(bytes.size() / 8)], odd_number());
    } else if (!bytes.empty()) {
      LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), bytes.size(), bytes.size());
    }
    return bytes;
  }

  std::minstd_rand random_;
};

/// The options follow from the size, so that the input stays a plain model.
Options options_for(std::size_t size) {
  Options options;
  options.limits.nodes = 5000;
  options.limits.folded_bytes = 8 << 20;
  options.io_layout = size % 2 == 0 ? Layout::ChannelsLast : Layout::ChannelsFirst;
  if (size % 7 == 0) options.target = Target::Micro;
  if (size % 7 == 1) options.target = Target::Gpu;
  if (size % 11 == 0) options.quantize = Quantize::Dynamic;
  if (size % 11 == 1) options.quantize = Quantize::Float16;
  options.integer_only = size % 13 == 0;
  options.group_conv = size % 5 != 0;
  options.allow_custom = size % 17 == 0;
  if (size % 21 == 0) options.max_arena = 4096;
  options.strip = size % 28 == 0;
  options.fused_lstm = size % 3 == 1;
  options.allow_float16 = size % 7 == 2;
  options.winograd = size % 7 == 2 || size % 7 == 3;
  return options;
}

/// Gives up on files so large that the fuzzer would only wait for them.
class SmallSink final : public Sink {
 public:
  bool begin(std::uint64_t size) override { return size < 16 << 20; }
  bool write(Bytes piece) override { return VectorSink(bytes).write(piece); }

  std::vector<std::uint8_t> bytes;
};

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t capacity, unsigned seed) {
  const std::string out = Mutator(seed).mutated({reinterpret_cast<const char*>(data), size}, 0);
  if (seed % 8 == 0 || out.size() > capacity) return LLVMFuzzerMutate(data, size, capacity);
  return static_cast<std::size_t>(std::copy(out.begin(), out.end(), data) - data);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  SmallSink sink;
  const Options options = options_for(size);
  const Result<Model> result =
      detail::Driver(options, detail::verify)
          .run({data, size}, &sink, command::all_ops(), command::all_passes());
  if (result && sink.bytes.size() != result->size) std::abort();
  if (result) fuzz::hand_over({sink.bytes.data(), sink.bytes.size()}, options);
  if (!result) fuzz::check_refusal(result.error(), {data, size});
  return 0;
}
