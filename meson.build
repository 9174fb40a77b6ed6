project(
  'onnx2lite',
  'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.1',
  default_options: ['cpp_std=c++17', 'buildtype=release', 'optimization=2', 'warning_level=2'],
)

# The library needs only the headers of FlatBuffers.
flatbuffers = dependency('flatbuffers').partial_dependency(compile_args: true, includes: true)
onnx2lite_dep = declare_dependency(include_directories: 'include', dependencies: flatbuffers)
meson.override_dependency('onnx2lite', onnx2lite_dep)

subdir('command')
