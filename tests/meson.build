unit_sources = files(
  'harness/main_test.cpp',  # First, since it defines a macro for doctest's header.
  'analysis/ranges_test.cpp',
  'api/library_test.cpp',
  'api/memory_test.cpp',
  'backends/micro/arena_test.cpp',
  'calibration/calibration_test.cpp',
  'evaluate/interpreter_test.cpp',
  'ir/constants_test.cpp',
  'ir/dims_test.cpp',
  'onnx/wire_test.cpp',
  'passes/interface/split_signatures_test.cpp',
  'passes/layout/layout_test.cpp',
  'passes/quantize/quantization_test.cpp',
  'passes/quantize/streaming_test.cpp',
  'rewrite/pattern_test.cpp',
  'rewrite/rewrite_test.cpp',
  'task/archive_test.cpp',
  'tflite/writer_test.cpp',
)
unit_args = [
  '-DONNX2LITE_VERIFY',
  '-DDIGITS="@0@"'.format(meson.project_source_root() / 'examples/digits/digits.onnx'),
]
unit_deps = [onnx2lite_dep, dependency('doctest', include_type: 'system'), dependency('threads')]
# The library is then compiled once, and not for each source.
as_one_file = ['unity=on', 'unity_size=99']

unit = executable(
  'unit',
  unit_sources,
  cpp_args: unit_args,
  dependencies: unit_deps,
  include_directories: 'harness',
  override_options: as_one_file + ['optimization=0'],
)
test('unit', unit)

# Refusals then leave by longjmp, which only an optimizer can get wrong.
no_exceptions = ['cpp_eh=none', 'cpp_rtti=false']
unit_without_exceptions = executable(
  'unit_without_exceptions',
  unit_sources,
  cpp_args: unit_args + ['-DDOCTEST_CONFIG_NO_EXCEPTIONS_BUT_WITH_ALL_ASSERTS'],
  dependencies: unit_deps,
  include_directories: 'harness',
  override_options: as_one_file + no_exceptions + ['optimization=1'],
)
test('unit without exceptions', unit_without_exceptions)

executable(
  'converter',
  'driver/converter.cpp',
  cpp_args: '-DONNX2LITE_VERIFY',
  dependencies: onnx2lite_dep,
  override_options: no_exceptions + ['optimization=1'],
)

executable(
  'altered_command',
  'driver/altered_passes.cpp',
  'self_check/planted_faults.cpp',
  '../tools/command/main.cpp',
  dependencies: command_dep,
  override_options: 'optimization=0',
)

if get_option('fuzz')
  foreach name : ['models', 'command']
    executable(
      'fuzz_' + name,
      'fuzz' / name + '.cpp',
      dependencies: command_dep,
      link_args: '-fsanitize=fuzzer',
    )
  endforeach
endif
