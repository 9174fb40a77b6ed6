project('CLI11')
meson.override_dependency('CLI11', declare_dependency(include_directories: 'include'))
