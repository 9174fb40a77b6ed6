// Released programs include this path.
#pragma once

#include "onnx2lite/api/result.hpp"
