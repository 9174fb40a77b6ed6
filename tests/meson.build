unit = executable(
  'unit',
  'unit/main.cpp',
  'unit/constants.cpp',
  'unit/dims.cpp',
  'unit/layout.cpp',
  'unit/library.cpp',
  'unit/wire.cpp',
  cpp_args: '-DDIGITS="@0@"'.format(meson.project_source_root() / 'examples/digits/digits.onnx'),
  dependencies: [onnx2lite_dep, dependency('doctest', include_type: 'system'), dependency('threads')],
)
test('unit', unit)

if get_option('fuzz')
  executable('fuzz', 'fuzz/fuzz.cpp', dependencies: command_dep, link_args: '-fsanitize=fuzzer')
endif
