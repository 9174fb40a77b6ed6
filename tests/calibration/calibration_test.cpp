// How calibration shares out its runs, and what it keeps of them.
#include <atomic>

#include "fixture.hpp"
#include "onnx2lite/calibration/kept_samples.hpp"
#include "onnx2lite/calibration/runner.hpp"
#include "onnx2lite/primitives/functions.hpp"

namespace {

/// Claims to hold some memory, and counts the runs that have started but are not concluded.
struct CountingWatcher final : Watcher {
  CountingWatcher(uint64_t held, std::atomic<int>& count, int& peak)
      : bytes(held), running(&count), most(&peak) {}

  void see_outputs(Arena& /*arena*/, Span<const Value> /*values*/) override { ++*running; }
  void conclude() override { *most = std::max(*most, (*running)--); }
  uint64_t bytes_held() const override { return bytes; }

  uint64_t bytes;
  std::atomic<int>* running;
  int* most;
};

struct Sampling : Fixture {
  Sampling() {
    output(tanh(input({4})));
    prune(graph);
  }

  /// Runs 20 samples on up to 8 threads, and gives the most that ran at once.
  int most_at_once(uint64_t bytes_of_run) {
    ProgressMeter progress(graph, failure);
    Runner runner({}, 8, progress, failure);
    std::atomic<int> running{0};
    int most = 0;
    std::vector<CountingWatcher> watchers(runner.threads(), {bytes_of_run, running, most});
    const auto next = [left = 20](Sample& sample) mutable {
      sample = {{Shape{4}}, {std::vector<uint8_t>(4 * sizeof(float))}};
      return left-- > 0;
    };
    runner.run(graph, next, watchers);
    return most;
  }

  FirstFailure failure;
};

}  // namespace

TEST_CASE_FIXTURE(Sampling, "memory bounds the runs that go on at once") {
  CHECK(most_at_once(0) == 8);
  CHECK(most_at_once(200 << 20) == 3);
  CHECK(most_at_once(600 << 20) == 1);
}

TEST_CASE_FIXTURE(Sampling, "each run is reported, and the caller may cancel") {
  std::vector<uint64_t> reports;
  options.progress = [&](const Progress& progress) {
    reports.push_back(progress.done);
    return progress.done < 3;
  };
  most_at_once(0);
  CHECK(reports == std::vector<uint64_t>{1, 2, 3});
  CHECK(failure.code == ErrorCode::Cancelled);
}

#if defined(__linux__) && defined(CPU_COUNT)
TEST_CASE("only the cores of the process's affinity count") {
  cpu_set_t all, one;
  REQUIRE(sched_getaffinity(0, sizeof(all), &all) == 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
  CHECK(usable_cores() == 1);
  sched_setaffinity(0, sizeof(all), &all);
}
#endif

TEST_CASE("what is kept of a large output shows the error of any one channel") {
  constexpr std::size_t kChannels = 6;
  const std::vector<float> right(600 * kChannels, 1);
  const ExpectedOutput expected(right, OutputParts({}, {}), 600);
  CHECK(expected.values.size() <= 600);
  for (std::size_t channel = 0; channel < kChannels; ++channel) {
    std::vector<float> found = right;
    for (std::size_t i = channel; i < found.size(); i += kChannels) found[i] = 0;
    Errors errors(1);
    errors.add(0, expected, found);
    CHECK(errors.noise() == doctest::Approx(1.0 / kChannels).epsilon(0.01));
  }
}
