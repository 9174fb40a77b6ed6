// Tells the caller how far calibration has come, counted in runs of one sample.
#pragma once

#include "onnx2lite/calibration/first_failure.hpp"
#include "onnx2lite/ir/refusal.hpp"

ONNX2LITE_DETAIL_BEGIN

/// For the converting thread alone. If the caller cancels, that becomes the failure.
class ProgressMeter {
 public:
  ProgressMeter(Graph& graph, FirstFailure& failure) : graph_(graph), failure_(failure) {}

  void begin_stage(std::string_view stage) {
    stage_ = stage;
    done_ = total_ = 0;
  }

  /// About so many more runs are to come.
  void expect(uint64_t runs) { total_ = done_ + runs; }

  /// With no runs, it shows that the work goes on. False after a failure.
  bool advance(uint64_t runs = 0) {
    done_ += runs;
    const uint64_t total = total_ == 0 ? 0 : std::max(total_, done_);
    return failure_.attempt(graph_.arena, [&] { report_progress(graph_, stage_, done_, total); });
  }

 private:
  Graph& graph_;
  FirstFailure& failure_;
  std::string_view stage_;
  uint64_t done_ = 0;
  uint64_t total_ = 0;  ///< 0 if it is not known.
};

ONNX2LITE_DETAIL_END
