# Everything but main(), which the Python package shares.
command_deps = [
  onnx2lite_dep,
  json_dep,
  dependency('CLI11', include_type: 'system'),
  dependency('stb', include_type: 'system').partial_dependency(compile_args: true, includes: true),
  dependency('minizip', include_type: 'system'),
  dependency('threads'),
]

# stb_image lets the numbers of a PNM header overflow before it checks them.
images_lib = static_library(
  'images',
  'stb_image.cpp',
  cpp_args: meson.get_compiler('cpp').get_supported_arguments('-fwrapv'),
  dependencies: command_deps,
)

# The library's own source, from which --emit-header cuts.
library_index = custom_target(
  output: 'library_index.cpp',
  depfile: 'library_index.d',
  command: [find_program('python3'), '-B', files('../../scripts/index_library.py'), '@OUTPUT@', '@DEPFILE@'],
)

command_lib = static_library(
  'command',
  library_index,
  'all_ops.cpp',
  'all_passes.cpp',
  'archive.cpp',
  'arena_text.cpp',
  'array_stream.cpp',
  'audio_folder.cpp',
  'chat_folder.cpp',
  'cut_header.cpp',
  'external_locations.cpp',
  'files.cpp',
  'firmware.cpp',
  'flag_table.cpp',
  'flag_values.cpp',
  'flags.cpp',
  'job.cpp',
  'job_writer.cpp',
  'language_folder.cpp',
  'layer_table.cpp',
  'model_files.cpp',
  'onnx2tf_flags.cpp',
  'operator_table.cpp',
  'option_statements.cpp',
  'orientation.cpp',
  'outputs.cpp',
  'progress_line.cpp',
  'read_arrays.cpp',
  'read_images.cpp',
  'resolver_text.cpp',
  'run.cpp',
  'selection.cpp',
  'self_test.cpp',
  'self_test_text.cpp',
  'source_text.cpp',
  'summary.cpp',
  'task_folder.cpp',
  'tflite_file.cpp',
  'trial_run.cpp',
  dependencies: command_deps,
  gnu_symbol_visibility: 'inlineshidden',
)

command_dep = declare_dependency(
  link_with: [command_lib, images_lib],
  dependencies: command_deps,
  include_directories: '.',
)
