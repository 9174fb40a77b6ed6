// passes::AudioFrontEnd, which carries out Options::audio. See docs/audio.md.
#pragma once

#include "onnx2lite/audio/front_end.hpp"
#include "onnx2lite/convert.hpp"

namespace onnx2lite {

using AudioPasses = Join<AllPasses, Passes<passes::AudioFrontEnd>>;

}  // namespace onnx2lite
