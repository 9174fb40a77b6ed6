// Finds which arrays of .npy and .npz files belong to which inputs.
#include <deque>
#include <list>
#include <regex>

#include "array_stream.hpp"
#include "failure.hpp"
#include "samples.hpp"

namespace onnx2lite::command {
namespace {

/// How many positions of the first axis make one sample of an input.
std::int64_t rows_per_sample(const ArrayStream& stream, const TensorDescription& input) {
  const std::size_t rank = stream.array.shape.size();
  if (rank > input.shape.size() || rank == 0) return 1;
  return std::max<std::int64_t>(
      rank < input.shape.size() || input.is_sequence ? stream.rows : input.shape[0], 1);
}

/// Whether it may hold samples for an input, unlike labels.
bool suits(const SampleArray& array, const TensorDescription& input) {
  const std::size_t rank = array.shape.size();
  const std::size_t wanted = input.shape.size();
  if (array.type == ElementType::Undefined || rank > wanted + 1 || rank + 1 < wanted) return false;
  for (std::size_t back = 1; back < wanted; ++back) {
    if (input.shape[wanted - back] >= 0 && input.shape[wanted - back] != array.shape[rank - back])
      return false;
  }
  return detail::is_float(array.type) == detail::is_float(input.type) ||
         array.type == ElementType::Uint8 || array.type == ElementType::Uint16;
}

/// The members that together feed the inputs, each under the name of its input.
using Group = std::vector<std::pair<Member, std::string>>;

class Arrays {
 public:
  Arrays(const std::vector<Path>& paths, const SampleFiles& files)
      : paths_(paths.begin(), paths.end()), tally_(files.tally) {}

  std::vector<SampleArray> next(View<TensorDescription> inputs) {
    while (left_ == 0) {
      if (groups_.empty() && paths_.empty()) return {};
      if (groups_.empty()) open_file(inputs);
      open_group(inputs);
    }
    --left_;
    std::vector<SampleArray> arrays;
    for (auto& [stream, rows] : streams_)
      arrays.push_back(stream.take(std::min(rows, stream.rows)));
    return arrays;
  }

 private:
  ArrayStream stream_of(const Member& member) const {
    const bool is_member = !member.name.empty();
    return {file_, is_member ? &member : nullptr,
            "'" + (is_member ? member.name : path_.u8string()) + "'"};
  }

  void open_file(View<TensorDescription> inputs) {
    path_ = paths_.front();
    paths_.pop_front();
    file_ = std::make_shared<InputFile>(path_);
    const Bytes bytes = file_->bytes();
    if (inputs.empty()) throw Failure("the model has no input to calibrate with");
    if (bytes.size() < 2 || bytes[0] != 'P' || bytes[1] != 'K')
      return groups_.push_back({{Member(), std::string(inputs[0].name)}});

    std::vector<Member> members;
    Group named;
    for (Member& member : Archive(bytes).members()) {
      if (member.name.size() <= 4 || member.name.compare(member.name.size() - 4, 4, ".npy") != 0)
        continue;
      member.name.resize(member.name.size() - 4);
      members.push_back(member);
      if (detail::any_of(inputs,
                         [&](const TensorDescription& input) { return input.name == member.name; }))
        named.emplace_back(member, member.name);
    }
    if (members.empty()) throw Failure(path_.u8string() + " holds no arrays");
    if (!named.empty()) return groups_.push_back(named);
    inputs.size() == 1 ? take_all_that_suit(members, inputs[0]) : take_in_order(members, inputs);
  }

  void take_all_that_suit(const std::vector<Member>& members, const TensorDescription& input) {
    for (const Member& member : members) {
      if (suits(stream_of(member).array, input))
        groups_.push_back({{member, std::string(input.name)}});
    }
    // The converter then says what is wrong with it.
    if (groups_.empty()) groups_.push_back({{members[0], std::string(input.name)}});
    tally_->left_out += members.size() - groups_.size();
  }

  /// np.savez() numbers the arrays that have no names.
  void take_in_order(const std::vector<Member>& members, View<TensorDescription> inputs) {
    const bool is_one_group = members.size() % inputs.size() != 0;
    if (!std::regex_match(members[0].name, std::regex("arr_[0-9]+")) ||
        (is_one_group && members.size() > inputs.size() + 1))
      throw Failure("no calibration array is named after an input, such as '" +
                    std::string(inputs[0].name) + "'");
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (is_one_group && i == inputs.size()) {
        ++tally_->left_out;
        break;
      }
      if (i % inputs.size() == 0) groups_.emplace_back();
      groups_.back().emplace_back(members[i], inputs[i % inputs.size()].name);
    }
  }

  void open_group(View<TensorDescription> inputs) {
    streams_.clear();
    for (const auto& entry : groups_.front()) {
      auto& [stream, rows] = streams_.emplace_back(stream_of(entry.first), 0);
      if (stream.array.type == ElementType::Undefined) stream.fail("holds no plain numbers");
      stream.array.name = entry.second;
      rows = rows_per_sample(
          stream, *std::find_if(inputs.begin(), inputs.end(), [&](const TensorDescription& input) {
            return input.name == entry.second;
          }));
      const auto count = static_cast<std::uint64_t>((stream.rows + rows - 1) / rows);
      if (streams_.size() > 1 && count != left_)
        stream.fail("has another number of samples than the one before it");
      left_ = count;
    }
    groups_.pop_front();
    done_ += left_;
    tally_->expected = done_ + left_ * (groups_.size() + paths_.size());
  }

  std::deque<Path> paths_;
  std::shared_ptr<SampleTally> tally_;
  Path path_;
  std::shared_ptr<InputFile> file_;
  std::deque<Group> groups_;
  std::list<std::pair<ArrayStream, std::int64_t>> streams_;  ///< With their rows for each sample.
  std::uint64_t left_ = 0;                                   ///< Samples in those.
  std::uint64_t done_ = 0;
};

}  // namespace

SampleFiles read_arrays(const std::vector<Path>& paths) {
  SampleFiles files;
  files.paths = paths;
  files.source = [arrays = std::make_shared<Arrays>(paths, files)](View<TensorDescription> inputs) {
    return arrays->next(inputs);
  };
  return files;
}

}  // namespace onnx2lite::command
