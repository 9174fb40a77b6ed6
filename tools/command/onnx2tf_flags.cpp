#include "onnx2tf_flags.hpp"

#include <map>

#include "failure.hpp"

namespace onnx2lite::command {
namespace {

/// Flags of onnx2tf that mean the same as one of ours.
const std::map<std::string, std::string> kSynonyms = {
    {"-ois", "--shape"},
    {"--overwrite_input_shape", "--shape"},
    {"--batch_size", "--batch"},
    {"-dgc", "--no-group-conv"},
    {"--disable_group_convolution", "--no-group-conv"},
    {"--input_onnx_file_path", "-i"},
    {"-n", "--quiet"},
    {"--non_verbose", "--quiet"},
    {"-inimc", "--inputs"},
    {"--input_names_to_interrupt_model_conversion", "--inputs"},
    {"-onimc", "--outputs"},
    {"--output_names_to_interrupt_model_conversion", "--outputs"}};

/// Flags of onnx2tf, by their short and long names, and what to do instead.
const std::map<std::string, std::string> kAdvice = {
    {"-cotof --check_onnx_tf_outputs_elementwise_close_full -coto",
     "run `onnx2lite-check MODEL.onnx`"},
    {"-kat --keep_shape_absolutely_input_names -k -kt",
     "inputs keep ONNX's layout unless you pass --io-layout; for one input, --io-layout "
     "NAME:channels-first"},
    {"--report_op_coverage", "use --report FILE.json"},
    {"-oiqt --output_integer_quantized_tflite -cind",
     "use --quantize int8 --calibration samples.npz"},
    {"-odrqt --output_dynamic_range_quantized_tflite", "use --quantize dynamic"},
    {"-iqd -oqd --input_quant_dtype --output_quant_dtype", "use --input-type and --output-type"},
    {"-osd --output_signaturedefs -coion -nuo",
     "drop it: files always have a signature and ONNX's names, and need no onnxsim"}};

}  // namespace

std::vector<std::string> translate_onnx2tf_flags(const std::vector<std::string>& arguments) {
  std::vector<std::string> ours;
  std::string repeated;
  for (const std::string& argument : arguments) {
    for (const auto& [flags, advice] : kAdvice) {
      if (argument.empty() || (" " + flags + " ").find(" " + argument + " ") == std::string::npos)
        continue;
      throw Failure(std::string(argument).append(" is a flag of onnx2tf; ").append(advice),
                    Failure::kWrongUsage);
    }
    const auto synonym = kSynonyms.find(argument);
    if (argument.rfind('-', 0) == 0) {
      const bool takes_several = synonym != kSynonyms.end() &&
                                 (synonym->second == "--shape" || synonym->second.back() == 's');
      repeated = takes_several ? synonym->second : "";
    } else if (!repeated.empty() && ours.back() != repeated) {
      ours.push_back(repeated);
    }
    ours.push_back(synonym == kSynonyms.end() ? argument : synonym->second);
  }
  return ours;
}

}  // namespace onnx2lite::command
