// Every pass, in the order in which they run.
#pragma once

#include "onnx2lite/backends/fallbacks.hpp"
#include "onnx2lite/backends/gpu/avoid_faults.hpp"
#include "onnx2lite/backends/litert/compute_sizes.hpp"
#include "onnx2lite/backends/litert/guard_empty.hpp"
#include "onnx2lite/backends/micro/arena/plan_arena.hpp"
#include "onnx2lite/backends/micro/avoid_faults.hpp"
#include "onnx2lite/backends/xnnpack/allow_float16.hpp"
#include "onnx2lite/backends/xnnpack/lower_for_speed.hpp"
#include "onnx2lite/backends/xnnpack/spare_work.hpp"
#include "onnx2lite/convert.hpp"
#include "onnx2lite/passes/fuse/fuse.hpp"
#include "onnx2lite/passes/fuse/merge_slices.hpp"
#include "onnx2lite/passes/interface/convert_interface.hpp"
#include "onnx2lite/passes/interface/edit_interface.hpp"
#include "onnx2lite/passes/layout/choose_layout.hpp"
#include "onnx2lite/passes/legalize/compose_missing.hpp"
#include "onnx2lite/passes/legalize/narrow_integers.hpp"
#include "onnx2lite/passes/legalize/ranks.hpp"
#include "onnx2lite/passes/legalize/split_groups.hpp"
#include "onnx2lite/passes/quantize/pack_weights.hpp"
#include "onnx2lite/passes/quantize/quantize_weights.hpp"
#include "onnx2lite/passes/quantize/store_weights.hpp"
#include "onnx2lite/passes/quantize/watch_growth.hpp"
#include "onnx2lite/passes/simplify/simplify.hpp"
#include "onnx2lite/passes/simplify/simplify_products.hpp"

namespace onnx2lite {

namespace passes = detail::passes;

using AllPasses =
    Passes<passes::EditInterface, passes::SimplifyProducts, passes::Simplify, passes::ChooseLayout,
           passes::Fuse, passes::SplitGroups, passes::ComposeMissing, passes::NormalizationChains,
           passes::FuseQuantized, passes::PackWeights, passes::QuantizeWeights,
           passes::ConvertInterface, passes::StoreWeights, passes::NarrowIntegers,
           passes::SpareWork, passes::MergeSlices, passes::LowerForSpeed, passes::GuardEmptyTensors,
           passes::LegalizeRanks, passes::AvoidGpuFaults, passes::LegalizeTypes,
           passes::AvoidMicroFaults, passes::ComputeSizes, passes::PlanArena, passes::FitArena,
           passes::CheckTarget, passes::AllowFloat16, passes::WatchGrowth>;

}  // namespace onnx2lite

ONNX2LITE_DETAIL_BEGIN
struct EveryPass : AllPasses {};
ONNX2LITE_DETAIL_END
