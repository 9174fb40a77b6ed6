// Firmware that classifies a handwritten digit with TFLite Micro. Write digits.cc and digits.h with
//
//   python examples/digits/train.py samples.npz
//   onnx2lite examples/digits/digits.onnx -o digits.tflite --target micro --quantize int8
//     --calibration samples.npz --input-type int8 --output-type int8 --emit-c digits.cc --self-test
//
// and build this file and digits.cc with the flags and macros that TFLite Micro is built with.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "digits.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_log.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/micro/system_setup.h"

namespace {

namespace model = model_digits;

constexpr int kSide = model::kInput0Shape[3];
constexpr int kClasses = model::kOutput0Shape[1];
constexpr float kDarkest = 16;  // The model was trained on pixels from 0 to 1.

// In the place of a sensor.
constexpr std::uint8_t kImage[kSide][kSide] = {
    {0, 2, 14, 16, 16, 16, 6, 0},  //
    {0, 0, 4, 4, 6, 16, 4, 0},     //
    {0, 0, 0, 0, 9, 13, 0, 0},     //
    {0, 0, 6, 10, 16, 14, 8, 0},   //
    {0, 0, 8, 15, 13, 8, 4, 0},    //
    {0, 0, 2, 16, 4, 0, 0, 0},     //
    {0, 0, 9, 13, 0, 0, 0, 0},     //
    {0, 0, 15, 7, 0, 0, 0, 0},
};

alignas(16) std::uint8_t arena[model::kArenaSize];

std::int8_t quantized(float real) {
  const long step = std::lround(real / model::kInput0Scale) + model::kInput0ZeroPoint;
  return static_cast<std::int8_t>(std::clamp(step, -128L, 127L));
}

int fail(const char* cause) {
  MicroPrintf("error: %s", cause);
  return 1;
}

}  // namespace

int main() {
  tflite::InitializeTarget();
  tflite::MicroMutableOpResolver<model::kOperatorCount> resolver;
  if (!model::AddOperators(resolver)) return fail("an operator could not be added");
  tflite::MicroInterpreter interpreter(tflite::GetModel(model::kData), resolver, arena,
                                       sizeof arena);
  if (interpreter.AllocateTensors() != kTfLiteOk) return fail("the tensors were not allocated");

  const char* cause = "";
  if (!model::SelfTest(interpreter, &cause)) return fail(cause);
  MicroPrintf("the self-test passed");

  std::int8_t* input = interpreter.input(0)->data.int8;
  for (const auto& row : kImage) {
    for (const std::uint8_t pixel : row) *input++ = quantized(static_cast<float>(pixel) / kDarkest);
  }
  if (interpreter.Invoke() != kTfLiteOk) return fail("the model did not run");

  const std::int8_t* scores = interpreter.output(0)->data.int8;
  const std::int8_t* best = std::max_element(scores, scores + kClasses);
  const float probability =
      static_cast<float>(*best - model::kOutput0ZeroPoint) * model::kOutput0Scale;
  MicroPrintf("it is a %d, with %d percent", static_cast<int>(best - scores),
              static_cast<int>(100 * probability));
  return 0;
}
