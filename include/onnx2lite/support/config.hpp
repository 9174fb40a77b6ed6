// How the library adapts to the compiler's settings.
#pragma once

// A refusal leaves by an exception, or by longjmp where there are none. Each mode has a namespace
// of its own, so that one program can link files compiled either way.
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define ONNX2LITE_EXCEPTIONS 1
#define ONNX2LITE_MODE throwing
#else
#define ONNX2LITE_EXCEPTIONS 0
#define ONNX2LITE_MODE jumping
#endif

#define ONNX2LITE_DETAIL_BEGIN  \
  namespace onnx2lite::detail { \
  inline namespace ONNX2LITE_MODE {
#define ONNX2LITE_DETAIL_END \
  }                          \
  }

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
