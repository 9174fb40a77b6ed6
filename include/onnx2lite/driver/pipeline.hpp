// The pipeline: every pass, in the order in which they run. A converter has those that it names.
#pragma once

#include "onnx2lite/backends/litert/compute_sizes.hpp"
#include "onnx2lite/driver/backends.hpp"
#include "onnx2lite/driver/core_passes.hpp"
#include "onnx2lite/driver/fallbacks.hpp"
#include "onnx2lite/driver/signatures.hpp"
#include "onnx2lite/passes/fuse/fuse.hpp"
#include "onnx2lite/passes/fuse/merge_slices.hpp"
#include "onnx2lite/passes/interface/convert_interface.hpp"
#include "onnx2lite/passes/interface/edit_interface.hpp"
#include "onnx2lite/passes/layout/choose_layout.hpp"
#include "onnx2lite/passes/legalize/compose_missing.hpp"
#include "onnx2lite/passes/legalize/narrow_integers.hpp"
#include "onnx2lite/passes/legalize/ranks.hpp"
#include "onnx2lite/passes/legalize/split_groups.hpp"
#include "onnx2lite/passes/legalize/types.hpp"
#include "onnx2lite/passes/quantize/fuse_quantized.hpp"
#include "onnx2lite/passes/quantize/pack_weights.hpp"
#include "onnx2lite/passes/quantize/quantize_weights.hpp"
#include "onnx2lite/passes/quantize/store_weights.hpp"
#include "onnx2lite/passes/quantize/watch_growth.hpp"
#include "onnx2lite/passes/simplify/simplify.hpp"
#include "onnx2lite/passes/simplify/simplify_products.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace passes {

// In passes/interface/, for the passes that make several signatures.
struct SplitSignatures;
// In language.hpp.
struct KvCache;
struct SingleTokenPrefill;
// In audio.hpp.
struct AudioFrontEnd;
// In task.hpp.
struct TaskInputs;
struct TaskOutputs;
struct TaskHead;
struct TaskMetadata;
// In self_check.hpp.
struct KeepImportedGraph;
struct SelfCheck;

}  // namespace passes

namespace pipeline {

using namespace passes;

template <Slot kSlot>
using BackendPasses = decltype(Backends::in_slot<kSlot>(Backends::OwnPasses{}));

template <Phase kPhase>
struct Begin {};

// clang-format off
using Order = Join<
    Passes<Begin<Phase::Import>, TaskInputs, AudioFrontEnd, Signatures, KvCache, ImportModel,
           TaskOutputs, EditInterface, KeepImportedGraph, CheckPortNames>,

    Passes<Begin<Phase::Optimize>, SimplifyProducts, Simplify, SameLayouts, ChooseLayout, Fuse,
           FuseLayers>,

    Passes<Begin<Phase::Quantize>, SplitGroups, ComposeMissing, FuseQuantized, PackWeights,
           QuantizeWeights>,

    Passes<Begin<Phase::Legalize>, TaskHead, ConvertInterface, SubpixelConvolutions, StoreWeights,
           NarrowIntegers, KeepIndicesExact, ComposeWideTypes>,
    BackendPasses<Slot::Restructuring>,
    Passes<MergeSlices>,
    BackendPasses<Slot::Tuning>,
    Passes<GuardEmptyTensors, LegalizeRanks>,
    BackendPasses<Slot::Cures>,
    Passes<GuardLateBroadcasts, LegalizeTypes, EarlySegments, ComputeSizes>,
    BackendPasses<Slot::LateCures>,
    Passes<Finish>,
    BackendPasses<Slot::Memory>,

    Passes<Begin<Phase::Check>, LastCheck, WarnOfFallbacks>,
    BackendPasses<Slot::Inspection>,
    Passes<SelfCheck, SplitSignatures, SingleTokenPrefill, NextSignature, TaskMetadata>,

    Passes<Begin<Phase::Report>, WatchGrowth>>;
// clang-format on

using Core = Passes<ImportModel, CheckPortNames, Finish, LastCheck>;
using Marks = Passes<Begin<Phase::Import>, Begin<Phase::Optimize>, Begin<Phase::Quantize>,
                     Begin<Phase::Legalize>, Begin<Phase::Check>, Begin<Phase::Report>>;
using OfOptionalHeaders =
    Passes<AudioFrontEnd, KvCache, SplitSignatures, SingleTokenPrefill, TaskInputs, TaskOutputs,
           TaskHead, TaskMetadata, KeepImportedGraph, SelfCheck>;
/// FuseLayers is a part of Fuse.
using All = Without<Order, Join<Core, Marks, OfOptionalHeaders, Passes<FuseLayers>>>;

}  // namespace pipeline

ONNX2LITE_DETAIL_END
