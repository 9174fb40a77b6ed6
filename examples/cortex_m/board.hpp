// QEMU's mps2-an500: the start-up code, and files by Arm's semihosting.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

int run();

// From board.ld.
extern "C" std::uint32_t data_in_flash[], data_begin[], data_end[], bss_end[], stack_top[];

namespace board {

inline constexpr std::uint32_t kUntouched = 0xDEADBEEF;

inline std::uintptr_t call_host(std::uintptr_t operation,
                                std::initializer_list<std::uintptr_t> arguments) {
  register std::uintptr_t r0 asm("r0") = operation;
  register const std::uintptr_t* r1 asm("r1") = arguments.begin();
  asm volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

inline void save(const char* name, const void* data, std::size_t size) {
  enum : std::uintptr_t { kOpen = 1, kClose = 2, kWrite = 5, kForWriting = 5 };
  const std::uintptr_t file =
      call_host(kOpen, {reinterpret_cast<std::uintptr_t>(name), kForWriting, std::strlen(name)});
  call_host(kWrite, {file, reinterpret_cast<std::uintptr_t>(data), size});
  call_host(kClose, {file});
}

[[noreturn]] inline void stop(int status) {
  enum : std::uintptr_t { kExit = 0x20, kApplicationEnded = 0x20026 };
  for (;;) call_host(kExit, {kApplicationEnded, static_cast<std::uintptr_t>(status)});
}

inline std::uint32_t stack_used() {
  return 4 * static_cast<std::uint32_t>(
                 stack_top - std::find_if(bss_end, stack_top,
                                          [](std::uint32_t word) { return word != kUntouched; }));
}

inline void reset() {
  *reinterpret_cast<volatile std::uint32_t*>(0xE000ED88) = 0xF << 20;  // Turns the FPU on.
  std::copy(data_in_flash, data_in_flash + (data_end - data_begin), data_begin);
  std::fill(data_end, bss_end, 0);
  std::fill(bss_end, stack_top - 64, kUntouched);
  stop(run());
}

inline void fault() { stop(2); }

__attribute__((section(".vectors"), used)) static void (*const kVectors[])() = {reset, fault,
                                                                                fault};

}  // namespace board

/// There is no heap.
extern "C" __attribute__((used)) inline void* _sbrk(int /*increment*/) { board::stop(3); }

/// The C library's own brings signals with it, and then spins for ever.
extern "C" __attribute__((used)) inline void abort() { board::stop(4); }
