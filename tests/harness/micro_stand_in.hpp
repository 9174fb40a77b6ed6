// As much of TFLite Micro's interface as firmware uses. No package has its sources, so each call
// goes through the standard streams to firmware.py, which has the real interpreter.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define MicroPrintf(...) (std::fprintf(stderr, __VA_ARGS__), std::fputc('\n', stderr))

enum TfLiteStatus { kTfLiteOk, kTfLiteError };

struct TfLiteTensor {
  union {
    void* data;
    std::int8_t* int8;
  } data;
  std::size_t bytes;
};

namespace tflite {

struct Model;

inline void InitializeTarget() {}
inline const Model* GetModel(const void* file) { return static_cast<const Model*>(file); }

/// With the builtins of examples/digits.
template <unsigned Room>
class MicroMutableOpResolver {
 public:
  TfLiteStatus AddConv2D() { return add(); }
  TfLiteStatus AddFullyConnected() { return add(); }
  TfLiteStatus AddMaxPool2D() { return add(); }
  TfLiteStatus AddReshape() { return add(); }
  TfLiteStatus AddSoftmax() { return add(); }

 private:
  TfLiteStatus add() { return ++count_ <= Room ? kTfLiteOk : kTfLiteError; }

  unsigned count_ = 0;
};

class MicroInterpreter {
 public:
  template <class Resolver>
  MicroInterpreter(const Model*, const Resolver&, std::uint8_t*, std::size_t arena_size)
      : arena_size_(arena_size) {}

  TfLiteStatus AllocateTensors() {
    std::printf("allocate %zu\n", arena_size_);
    for (std::vector<TfLiteTensor>* side : {&inputs_, &outputs_}) {
      side->resize(number());
      for (TfLiteTensor& tensor : *side) {
        memory_.emplace_back(number());
        tensor = {{memory_.back().data()}, memory_.back().size()};
      }
    }
    return kTfLiteOk;
  }

  TfLiteStatus Invoke() {
    std::puts("invoke");
    for (const TfLiteTensor& tensor : inputs_)
      std::fwrite(tensor.data.data, 1, tensor.bytes, stdout);
    if (number() != 0) return kTfLiteError;
    for (const TfLiteTensor& tensor : outputs_) receive(tensor.data.data, number());
    return kTfLiteOk;
  }

  TfLiteStatus Reset() {
    std::puts("reset");
    return kTfLiteOk;
  }

  std::size_t inputs_size() const { return inputs_.size(); }
  std::size_t outputs_size() const { return outputs_.size(); }
  TfLiteTensor* input(std::size_t i) { return &inputs_.at(i); }
  TfLiteTensor* output(std::size_t i) { return &outputs_.at(i); }

 private:
  static void receive(void* into, std::size_t size) {
    std::fflush(stdout);
    if (std::fread(into, 1, size, stdin) != size) std::abort();
  }

  static std::uint32_t number() {
    std::uint32_t value = 0;
    receive(&value, sizeof value);
    return value;
  }

  std::size_t arena_size_;
  std::vector<TfLiteTensor> inputs_;
  std::vector<TfLiteTensor> outputs_;
  std::vector<std::vector<std::uint8_t>> memory_;
};

}  // namespace tflite
