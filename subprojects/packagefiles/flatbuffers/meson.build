project('flatbuffers')
meson.override_dependency('flatbuffers', declare_dependency(include_directories: 'include'))
