// How the library adapts to the compiler's settings.
#pragma once

// A refusal leaves by an exception, or by longjmp where there are none.
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define ONNX2LITE_EXCEPTIONS 1
#define ONNX2LITE_UNWINDING throwing
#else
#define ONNX2LITE_EXCEPTIONS 0
#define ONNX2LITE_UNWINDING jumping
#endif

// Two macros leave code out of a small converter; see docs/small-converters.md.
#if defined(ONNX2LITE_FIXED_SIZES) && defined(ONNX2LITE_TERSE)
#define ONNX2LITE_OMISSIONS _fixed_terse
#elif defined(ONNX2LITE_FIXED_SIZES)
#define ONNX2LITE_OMISSIONS _fixed
#elif defined(ONNX2LITE_TERSE)
#define ONNX2LITE_OMISSIONS _terse
#else
#define ONNX2LITE_OMISSIONS
#endif

// A header of --emit-header has a mark of its own.
#ifndef ONNX2LITE_CUT
#define ONNX2LITE_CUT
#endif

// Each mode has a namespace of its own, so that one program can link files of several.
#define ONNX2LITE_MODE ONNX2LITE_JOIN(ONNX2LITE_UNWINDING, ONNX2LITE_OMISSIONS, ONNX2LITE_CUT)
#define ONNX2LITE_JOIN(a, b, c) ONNX2LITE_PASTE(a, b, c)
#define ONNX2LITE_PASTE(a, b, c) a##b##c

// Scales and constants are worked out in double on purpose, once, while converting.
#ifdef __GNUC__
#define ONNX2LITE_ALLOW_DOUBLES \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wdouble-promotion\"")
#define ONNX2LITE_RESTORE_WARNINGS _Pragma("GCC diagnostic pop")
#else
#define ONNX2LITE_ALLOW_DOUBLES
#define ONNX2LITE_RESTORE_WARNINGS
#endif

// For helpers with many callers: a copy in each would cost compile time and gain no speed.
#define ONNX2LITE_NOINLINE [[gnu::noinline]]

#define ONNX2LITE_DETAIL_BEGIN  \
  ONNX2LITE_ALLOW_DOUBLES       \
  namespace onnx2lite::detail { \
  inline namespace ONNX2LITE_MODE {
#define ONNX2LITE_DETAIL_END \
  }                          \
  }                          \
  ONNX2LITE_RESTORE_WARNINGS

ONNX2LITE_DETAIL_BEGIN

#ifdef ONNX2LITE_FIXED_SIZES
inline constexpr bool kHasOpenSizes = false;
#else
inline constexpr bool kHasOpenSizes = true;
#endif

#ifdef ONNX2LITE_TERSE
inline constexpr bool kExplains = false;
#else
inline constexpr bool kExplains = true;
#endif

ONNX2LITE_DETAIL_END

// No pragma undoes these flags: the standard library's std::isnan is compiled under them too, and
// the program may flush small numbers to zero.
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error \
    "onnx2lite would write wrong files under -ffast-math or -Ofast; add -fno-fast-math for this file"
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "onnx2lite reads and writes weights in place, which needs a little-endian machine"
#endif

#ifdef __SANITIZE_ADDRESS__
#define ONNX2LITE_ASAN true
#elif defined(__has_feature)
#define ONNX2LITE_ASAN __has_feature(address_sanitizer)
#else
#define ONNX2LITE_ASAN false
#endif
