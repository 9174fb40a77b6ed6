project('nlohmann_json')
meson.override_dependency('nlohmann_json', declare_dependency(include_directories: 'single_include'))
