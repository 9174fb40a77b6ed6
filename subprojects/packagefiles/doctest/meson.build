project('doctest')
meson.override_dependency('doctest', declare_dependency(include_directories: '.'))
