project('zlib', 'c')
inflate = static_library('z', 'adler32.c', 'crc32.c', 'inffast.c', 'inflate.c', 'inftrees.c', 'zutil.c')
meson.override_dependency('zlib', declare_dependency(include_directories: '.', link_with: inflate))
