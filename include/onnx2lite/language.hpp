// Language models: passes::KvCache, which carries out Options::kv_cache, and LiteRtLmSink.
#pragma once

#include "onnx2lite/convert.hpp"
#include "onnx2lite/language/kv_cache.hpp"
#include "onnx2lite/language/litert_lm_sink.hpp"

namespace onnx2lite {

using LanguagePasses = Join<AllPasses, Passes<passes::KvCache>>;

}  // namespace onnx2lite
