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

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "onnx2lite reads and writes weights in place, which needs a little-endian machine"
#endif
