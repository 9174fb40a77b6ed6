// The allocators beneath a conversion.
#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "onnx2lite/api/pool.hpp"

#if ONNX2LITE_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace onnx2lite {
namespace {

/// Takes and gives back blocks at random, each filled with a byte of its own, and then the rest.
template <class Memory>
void churn(Memory& memory, std::size_t largest) {
  struct Taken {
    std::uint8_t* start;
    std::size_t size;
    std::uint8_t mark;
  };
  constexpr int kSteps = 4000;
  std::mt19937 numbers(1);  // NOLINT(cert-*): every run is the same.
  std::vector<Taken> taken;
  for (int step = 0; step < kSteps || !taken.empty(); ++step) {
    if (step < kSteps && taken.size() < 1 + numbers() % 40) {
      const std::size_t size = numbers() % (numbers() % 4 == 0 ? largest : 70);
      taken.push_back({static_cast<std::uint8_t*>(memory.allocate(size)), size,
                       static_cast<std::uint8_t>(step)});
      REQUIRE(taken.back().start != nullptr);
      std::fill_n(taken.back().start, size, taken.back().mark);
      continue;
    }
    std::swap(taken[numbers() % taken.size()], taken.back());
    const Taken last = taken.back();
    taken.pop_back();
    REQUIRE(std::count(last.start, last.start + last.size, last.mark) == last.size);
    memory.deallocate(last.start, last.size);
  }
}

TEST_CASE("a buffer serves again in any order, and is whole at the end") {
  std::vector<std::uint8_t> buffer(1 + 40'000);
  BufferAllocator allocator(buffer.data() + 1, 40'000);
  churn(allocator, 1000);
  CHECK(allocator.peak() < 20'000);
  CHECK(allocator.allocate(SIZE_MAX) == nullptr);
  CHECK(allocator.allocate(39'980) == buffer.data() + 1);
  CHECK(allocator.allocate(20) == nullptr);
}

TEST_CASE("a pool keeps its pieces apart, and gives all its memory back") {
  std::vector<std::uint8_t> buffer(4'000'000);
  BufferAllocator allocator(buffer.data(), buffer.size());
  detail::Pool pool(&allocator);
  churn(pool, 3000);
  pool.clear();
  CHECK(allocator.allocate(buffer.size() - 32) == buffer.data());
}

TEST_CASE("a pool uses again what it has got back") {
  std::vector<std::uint8_t> buffer(12'000);
  BufferAllocator allocator(buffer.data(), buffer.size());
  detail::Pool pool(&allocator);
  for (int round = 0; round < 1000; ++round) {
    for (const std::size_t size : {48U, 8000U}) {
      void* piece = pool.allocate(size);
      REQUIRE(piece != nullptr);
      pool.deallocate(piece, size);
    }
  }
}

#if ONNX2LITE_ASAN
TEST_CASE("AddressSanitizer sees what a pool has got back") {
  detail::Pool pool;
  void* const kept = pool.allocate(48);
  void* const given_back = pool.allocate(48);
  pool.deallocate(given_back, 48);
  CHECK(pool.allocate(48) != given_back);
  CHECK(__asan_address_is_poisoned(given_back));
  CHECK(!__asan_address_is_poisoned(kept));
  pool.clear();
  CHECK(__asan_address_is_poisoned(kept));
}
#endif

}  // namespace
}  // namespace onnx2lite
