python = import('python').find_installation(pure: false)

python.extension_module(
  '_native',
  'native.cpp',
  dependencies: command_dep,
  limited_api: '3.10',
  subdir: 'onnx2lite',
  install: true,
)

install_subdir('onnx2lite', install_dir: python.get_install_dir(), exclude_directories: ['__pycache__', 'check/__pycache__'])
