// The flags, and the readers of all that is no ONNX model, under libFuzzer. An input is a line that
// names a reader, lines of flags, a NUL, and the file to read. campaign.py lays out the folder.
#include <stb_image.h>

#include <sstream>

#include "failure.hpp"
#include "firmware.hpp"
#include "flags.hpp"
#include "job.hpp"
#include "listings.hpp"
#include "onnx2lite/language_json.hpp"
#include "onnx2lite/task_json.hpp"
#include "tflite_file.hpp"
#include "verdict.hpp"

namespace {

using namespace onnx2lite;

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream{std::string(text)};
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

/// The files' names and contents take turns, with a NUL between them.
FileReader reader_of(std::string_view files) {
  return [parts = split(files, '\0')](const std::string& name) -> std::optional<std::string> {
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
      if (parts[i] == name) return parts[i + 1];
    }
    return {};
  };
}

void read_chat_files(const FileReader& read) {
  std::string cause;
  if (!read_chat(read, cause) && cause.empty()) std::abort();
}

void read_task_files(const FileReader& read) {
  const std::string model = read("model.onnx").value_or("");
  std::string cause;
  for (const Task task : {Task::ObjectDetector, Task::TextEmbedder}) {
    TaskSettings given;
    given.options.task = task;
    if (!complete_task(given, model, read, cause) && cause.empty()) std::abort();
  }
  if (!read_labels(read, "vocab.txt", cause) && cause.empty()) std::abort();
}

bool is_worth_decoding(std::string_view image) {
  // stb_image 2.27, which Debian has, overruns its tables on a forged JPEG.
  if (image.substr(0, 1) == "\xFF") return false;
  int width = 0;
  int height = 0;
  stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(image.data()),
                        static_cast<int>(image.size()), &width, &height, nullptr);
  return std::max(std::llabs(width), std::llabs(height)) <= 512;
}

void describe(const Model& model) {
  command::summary(model, model.size);
  for (const char* name : {"model.cc", "model.c"}) command::firmware_sources(model, name, nullptr);
}

/// A Job writes no file, so the samples and the labels are the only paths among the flags that
/// count.
void convert_with(const std::vector<std::string>& flags, const std::string& samples, Bytes input) {
  std::optional<command::Settings> settings = command::parse_flags(flags);
  if (!settings) return;
  settings->samples = samples;
  settings->labels.clear();
  settings->verifies = true;
  command::Job job(*settings, "model.onnx");
  job.use_report();
  const Result<Model> result = job.run(nullptr);
  job.report();
  if (!result) return fuzz::check_refusal(result.error(), input);
  describe(*result);
  if (!samples.empty()) job.statistics();
  fuzz::hand_over(result->bytes, job.options());
}

void run(Bytes input) {
  const std::string_view text = fuzz::text_of(input);
  const std::size_t end = text.find('\0');
  std::vector<std::string> flags = split(text.substr(0, end), '\n');
  if (end == std::string_view::npos || flags.empty()) return;
  const std::string reader = flags.front();
  const std::string_view file = text.substr(end + 1);
  flags.erase(flags.begin());
  if (reader == "chat") {
    read_chat_files(reader_of(file));
  } else if (reader == "task") {
    read_task_files(reader_of(file));
  } else if (reader == "tflite") {
    const std::vector<std::uint8_t> aligned(file.begin(), file.end());
    const Bytes bytes(aligned.data(), aligned.size());
    if (command::is_tflite(bytes)) describe(command::TfliteFile(bytes).model);
  } else if (reader == "image") {
    if (!is_worth_decoding(file)) return;
    fuzz::write_file("images/image.png", file);
    convert_with(flags, "images", input);
  } else if (reader == "npy" || reader == "json") {
    fuzz::write_file("samples." + reader, file);
    convert_with(flags, "samples." + reader, input);
  } else {
    convert_with(flags, "", input);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    run({data, size});
  } catch (const command::Failure& refusal) {
    if (*refusal.what() == '\0') std::abort();
  }
  return 0;
}
