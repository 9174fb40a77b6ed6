project(
  'onnx2lite',
  'cpp',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['cpp_std=c++17', 'debug=false', 'optimization=2', 'warning_level=2'],
)

# The library needs only the headers of FlatBuffers.
flatbuffers_dep = dependency('flatbuffers', include_type: 'system').partial_dependency(
  compile_args: true,
  includes: true,
)
onnx2lite_dep = declare_dependency(include_directories: 'include', dependencies: flatbuffers_dep)
meson.override_dependency('onnx2lite', onnx2lite_dep)

if meson.is_subproject()
  subdir_done()
endif

if get_option('command') or get_option('python')
  json_dep = dependency('nlohmann_json', include_type: 'system')
  subdir('tools/command')
endif

if get_option('python')
  subdir('tools/python')
  subdir_done()
endif

install_subdir('include/onnx2lite', install_dir: get_option('includedir'))
import('pkgconfig').generate(
  name: 'onnx2lite',
  description: 'Converts ONNX models to TFLite; needs the FlatBuffers headers',
  install_dir: get_option('datadir') / 'pkgconfig',
)
cmake_dir = get_option('datadir') / 'cmake' / 'onnx2lite'
foreach name : ['onnx2liteConfig.cmake', 'onnx2liteConfigVersion.cmake']
  configure_file(
    input: 'tools/cmake' / name + '.in',
    output: name,
    configuration: {'VERSION': meson.project_version(), 'INCLUDEDIR': get_option('includedir')},
    format: 'cmake@',
    install_dir: cmake_dir,
  )
endforeach

if get_option('command')
  executable(
    'onnx2lite',
    'tools/command/main.cpp',
    dependencies: command_dep,
    link_args: host_machine.system() == 'windows' ? ['-municode', '-static'] : [],
    install: true,
  )
endif

if get_option('tests')
  subdir('examples')
  subdir('tests')
endif
