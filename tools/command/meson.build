# Everything but main(), which the Python package shares.
command_deps = [
  onnx2lite_dep,
  json_dep,
  dependency('CLI11', include_type: 'system'),
  dependency('stb', include_type: 'system').partial_dependency(compile_args: true, includes: true),
  dependency('zlib'),
  dependency('threads'),
]

command_lib = static_library(
  'command',
  'all_ops.cpp',
  'all_passes.cpp',
  'files.cpp',
  'firmware.cpp',
  'flag_values.cpp',
  'flags.cpp',
  'job.cpp',
  'read_arrays.cpp',
  'read_images.cpp',
  'run.cpp',
  'selection.cpp',
  'stb_image.cpp',
  'summary.cpp',
  dependencies: command_deps,
  gnu_symbol_visibility: 'inlineshidden',
)

command_dep = declare_dependency(
  link_with: command_lib,
  dependencies: command_deps,
  include_directories: '.',
)
