// Every operator, in named sets.
#pragma once

#include "onnx2lite/api/selection.hpp"
#include "onnx2lite/ops/activation.hpp"
#include "onnx2lite/ops/arithmetic.hpp"
#include "onnx2lite/ops/attention.hpp"
#include "onnx2lite/ops/bitwise.hpp"
#include "onnx2lite/ops/control_flow.hpp"
#include "onnx2lite/ops/convolution.hpp"
#include "onnx2lite/ops/cumulative.hpp"
#include "onnx2lite/ops/custom.hpp"
#include "onnx2lite/ops/detection.hpp"
#include "onnx2lite/ops/dynamic_range.hpp"
#include "onnx2lite/ops/einsum.hpp"
#include "onnx2lite/ops/gguf.hpp"
#include "onnx2lite/ops/indexing.hpp"
#include "onnx2lite/ops/linear_attention.hpp"
#include "onnx2lite/ops/loss.hpp"
#include "onnx2lite/ops/matrix.hpp"
#include "onnx2lite/ops/microsoft/attention.hpp"
#include "onnx2lite/ops/microsoft/blocked_weights.hpp"
#include "onnx2lite/ops/microsoft/decoder.hpp"
#include "onnx2lite/ops/microsoft/experts.hpp"
#include "onnx2lite/ops/microsoft/fused.hpp"
#include "onnx2lite/ops/microsoft/hybrid.hpp"
#include "onnx2lite/ops/microsoft/normalization.hpp"
#include "onnx2lite/ops/microsoft/quantized.hpp"
#include "onnx2lite/ops/ml/linear.hpp"
#include "onnx2lite/ops/ml/preprocessing.hpp"
#include "onnx2lite/ops/ml/trees.hpp"
#include "onnx2lite/ops/normalization.hpp"
#include "onnx2lite/ops/packing.hpp"
#include "onnx2lite/ops/pooling.hpp"
#include "onnx2lite/ops/qlinear.hpp"
#include "onnx2lite/ops/quantize.hpp"
#include "onnx2lite/ops/random.hpp"
#include "onnx2lite/ops/recurrent.hpp"
#include "onnx2lite/ops/reduction.hpp"
#include "onnx2lite/ops/resize.hpp"
#include "onnx2lite/ops/sampling.hpp"
#include "onnx2lite/ops/search.hpp"
#include "onnx2lite/ops/sequence.hpp"
#include "onnx2lite/ops/shape.hpp"
#include "onnx2lite/ops/signal.hpp"
#include "onnx2lite/ops/slicing.hpp"
#include "onnx2lite/ops/transcendental.hpp"

namespace onnx2lite {

/// Arithmetic, logic, activations, reductions, normalizations and matrix products.
using MathOps =
    OpSet<ops::Add, ops::Sub, ops::Mul, ops::Div, ops::Sum, ops::Max, ops::Min, ops::Neg, ops::Abs,
          ops::Sign, ops::Floor, ops::Ceil, ops::Round, ops::Sqrt, ops::Exp, ops::Log, ops::Erf,
          ops::Mean, ops::Reciprocal, ops::Mod, ops::Pow, ops::Equal, ops::Less, ops::Greater,
          ops::LessOrEqual, ops::GreaterOrEqual, ops::And, ops::Or, ops::Xor, ops::Not, ops::Where,
          ops::IsNaN, ops::IsInf, ops::Cast, ops::CastLike, ops::Relu, ops::Sigmoid, ops::Tanh,
          ops::HardSwish, ops::Softplus, ops::Softsign, ops::Softmax, ops::LogSoftmax, ops::Hardmax,
          ops::LeakyRelu, ops::PRelu, ops::Elu, ops::Selu, ops::Celu, ops::HardSigmoid,
          ops::ThresholdedRelu, ops::Shrink, ops::Gelu, ops::Mish, ops::Swish, ops::Clip, ops::Sin,
          ops::Cos, ops::Tan, ops::Asin, ops::Acos, ops::Atan, ops::Sinh, ops::Cosh, ops::Asinh,
          ops::Acosh, ops::Atanh, ops::BitwiseAnd, ops::BitwiseOr, ops::BitwiseXor, ops::BitwiseNot,
          ops::BitShift, ops::ReduceSum, ops::ReduceMean, ops::ReduceProd, ops::ReduceMax,
          ops::ReduceMin, ops::ReduceL1, ops::ReduceL2, ops::ReduceSumSquare, ops::ReduceLogSum,
          ops::ReduceLogSumExp, ops::ArgMax, ops::ArgMin, ops::CumSum, ops::TopK,
          ops::BatchNormalization, ops::InstanceNormalization, ops::GroupNormalization,
          ops::LayerNormalization, ops::RMSNormalization, ops::SimplifiedLayerNormalization,
          ops::MeanVarianceNormalization, ops::LpNormalization, ops::LRN, ops::MatMul, ops::Gemm,
          ops::Det, ops::Einsum, ops::NegativeLogLikelihoodLoss, ops::SoftmaxCrossEntropyLoss,
          ops::RandomUniform, ops::RandomNormal, ops::RandomUniformLike, ops::RandomNormalLike,
          ops::Bernoulli>;

/// Constants, shapes, slices and indexing.
using TensorOps =
    OpSet<ops::Constant, ops::ConstantOfShape, ops::Identity, ops::Dropout, ops::Shape, ops::Size,
          ops::Range, ops::EyeLike, ops::Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze,
          ops::Transpose, ops::Expand, ops::Tile, ops::DepthToSpace, ops::SpaceToDepth, ops::Concat,
          ops::Split, ops::Slice, ops::Pad, ops::CenterCropPad, ops::Trilu, ops::Gather,
          ops::GatherElements, ops::GatherND, ops::ScatterElements, ops::Scatter, ops::ScatterND,
          ops::TensorScatter, ops::OneHot, ops::ReverseSequence, ops::NonZero, ops::Compress,
          ops::Unique>;

/// Convolutions, pools, resizing, sampling and suppression.
using ImageOps = OpSet<ops::Conv, ops::ConvTranspose, ops::MaxPool, ops::AveragePool, ops::LpPool,
                       ops::GlobalAveragePool, ops::GlobalMaxPool, ops::GlobalLpPool,
                       ops::MaxUnpool, ops::Col2Im, ops::Resize, ops::Upsample, ops::GridSample,
                       ops::AffineGrid, ops::RoiAlign, ops::DeformConv, ops::NonMaxSuppression>;

/// Attention, the layers around it, and ONNX Runtime's fused operators.
using TransformerOps =
    OpSet<ops::Attention, ops::RotaryEmbedding, ops::microsoft::FusedConv,
          ops::microsoft::FusedGemm, ops::microsoft::FusedMatMul, ops::microsoft::Gelu,
          ops::microsoft::BiasGelu, ops::microsoft::FastGelu, ops::microsoft::QuickGelu,
          ops::microsoft::SkipLayerNormalization, ops::microsoft::SkipSimplifiedLayerNormalization,
          ops::microsoft::EmbedLayerNormalization, ops::microsoft::Attention,
          ops::microsoft::MultiHeadAttention, ops::microsoft::MatMulNBits, ops::FlexAttention,
          ops::LinearAttention, ops::CausalConvWithState, ops::GeGLU, ops::SwiGLU,
          ops::GroupedMatMul, ops::microsoft::GroupQueryAttention, ops::microsoft::RotaryEmbedding,
          ops::microsoft::GatherBlockQuantized, ops::microsoft::MatMulBnb4,
          ops::microsoft::QAttention, ops::microsoft::QEmbedLayerNormalization,
          ops::microsoft::GroupNorm, ops::microsoft::SkipGroupNorm, ops::microsoft::BiasSplitGelu,
          ops::microsoft::NhwcConv, ops::microsoft::MRotaryEmbedding,
          ops::microsoft::CausalConvWithState, ops::microsoft::LinearAttention,
          ops::microsoft::LinearAttentionGate, ops::microsoft::GatedRMSNorm,
          ops::microsoft::GatedAdd, ops::microsoft::MoE, ops::microsoft::QMoE>;

/// Fourier transforms and windows.
using SignalOps = OpSet<ops::DFT, ops::STFT, ops::HannWindow, ops::HammingWindow,
                        ops::BlackmanWindow, ops::MelWeightMatrix>;

/// Branches, loops, sequences and recurrent networks.
using ControlOps =
    OpSet<ops::If, ops::Loop, ops::Scan, ops::SequenceEmpty, ops::SequenceConstruct,
          ops::SequenceLength, ops::SequenceAt, ops::SequenceInsert, ops::SequenceErase,
          ops::SplitToSequence, ops::ConcatFromSequence, ops::SequenceMap, ops::Optional,
          ops::OptionalHasElement, ops::OptionalGetElement, ops::RNN, ops::GRU, ops::LSTM>;

/// Operators on quantized tensors.
using QuantizedOps =
    OpSet<ops::QuantizeLinear, ops::DequantizeLinear, ops::microsoft::QuantizeLinear,
          ops::microsoft::DequantizeLinear, ops::QLinearConv, ops::QLinearMatMul,
          ops::microsoft::QLinearAdd, ops::microsoft::QLinearMul, ops::microsoft::QGemm,
          ops::microsoft::QLinearConcat, ops::microsoft::QLinearSigmoid,
          ops::microsoft::QLinearLeakyRelu, ops::microsoft::QLinearSoftmax,
          ops::microsoft::QLinearAveragePool, ops::microsoft::QLinearGlobalAveragePool,
          ops::microsoft::QLinearReduceMean, ops::microsoft::QLinearWhere,
          ops::microsoft::QLinearConvTranspose, ops::DynamicQuantizeLinear, ops::MatMulInteger,
          ops::ConvInteger, ops::microsoft::DynamicQuantizeMatMul,
          ops::microsoft::MatMulIntegerToFloat, ops::microsoft::DynamicQuantizeLSTM>;

/// Operators that few models have.
using RareOps =
    OpSet<ops::Log1p, ops::Expm1, ops::CumProd, ops::LogCumSumExp, ops::BitCast, ops::Pack,
          ops::Unpack, ops::DequantizePacked, ops::Multinomial, ops::ImageScaler, ops::Crop>;

/// The models and the preprocessing of scikit-learn and its relatives.
using MlOps =
    OpSet<ops::ml::TreeEnsemble, ops::ml::TreeEnsembleClassifier, ops::ml::TreeEnsembleRegressor,
          ops::ml::LinearClassifier, ops::ml::LinearRegressor, ops::ml::SVMClassifier,
          ops::ml::SVMRegressor, ops::ml::Scaler, ops::ml::Normalizer, ops::ml::Imputer,
          ops::ml::Binarizer, ops::ml::LabelEncoder, ops::ml::OneHotEncoder,
          ops::ml::ArrayFeatureExtractor, ops::ml::FeatureVectorizer, ops::ml::ZipMap>;

/// What convolutional networks and vision transformers are made of.
using VisionOps = Join<MathOps, TensorOps, ImageOps>;

using AllOps = Join<VisionOps, TransformerOps, SignalOps, ControlOps, QuantizedOps, RareOps, MlOps,
                    OpSet<ops::Custom>>;

}  // namespace onnx2lite
