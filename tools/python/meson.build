python = import('python').find_installation(pure: false)

# nanobind's package carries its runtime as source.
nanobind = run_command(
  python,
  '-c', 'import nanobind; print(nanobind.__path__[0])',
  check: true,
).stdout().strip()

python.extension_module(
  '_native',
  'native.cpp',
  nanobind / 'src' / 'nb_combined.cpp',
  cpp_args: [
    '-isystem' + nanobind / 'include',
    '-isystem' + nanobind / 'ext' / 'robin_map' / 'include',
    '-fno-strict-aliasing',
  ],
  dependencies: command_dep,
  subdir: 'onnx2lite',
  install: true,
)

install_subdir('onnx2lite', install_dir: python.get_install_dir(), exclude_directories: ['__pycache__', 'check/__pycache__'])
