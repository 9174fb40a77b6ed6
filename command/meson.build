executable('onnx2lite', 'all_ops.cpp', 'all_passes.cpp', 'convert_with_all.cpp', 'files.cpp', 'flag_values.cpp', 'flags.cpp', 'main.cpp', dependencies: onnx2lite_dep)
