// Every pass, in the order in which they run.
#pragma once

#include "onnx2lite/convert.hpp"
#include "onnx2lite/passes/check_target.hpp"
#include "onnx2lite/passes/choose_layout.hpp"
#include "onnx2lite/passes/compose.hpp"
#include "onnx2lite/passes/compute_sizes.hpp"
#include "onnx2lite/passes/guard_empty.hpp"
#include "onnx2lite/passes/interface.hpp"
#include "onnx2lite/passes/legalize_ranks.hpp"
#include "onnx2lite/passes/lower_for_speed.hpp"
#include "onnx2lite/passes/quantize_weights.hpp"
#include "onnx2lite/passes/simplify.hpp"
#include "onnx2lite/passes/split.hpp"
#include "onnx2lite/passes/store_weights.hpp"

namespace onnx2lite {

namespace passes = detail::passes;

using AllPasses =
    Passes<passes::EditInterface, passes::Simplify, passes::ChooseLayout, passes::Fuse,
           passes::SplitGroups, passes::ComposeMissing, passes::NormalizationChains,
           passes::FuseQuantized, passes::QuantizeWeights, passes::ConvertInterface,
           passes::StoreWeights, passes::NarrowIntegers, passes::MergeSlices, passes::LowerForSpeed,
           passes::GuardEmptyTensors, passes::LegalizeRanks, passes::LegalizeTypes,
           passes::ComputeSizes, passes::CheckTarget>;

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN
struct EveryPass : AllPasses {};
ONNX2LITE_DETAIL_END
