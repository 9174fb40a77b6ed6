project('zlib', 'c')
sources = ['adler32.c', 'crc32.c', 'inffast.c', 'inflate.c', 'inftrees.c', 'zutil.c']
sources += ['contrib/minizip/ioapi.c', 'contrib/minizip/unzip.c']
unzip = static_library('unzip', sources, c_args: '-DUSE_FILE32API', pic: true)
meson.override_dependency(
  'minizip',
  declare_dependency(include_directories: ['.', 'contrib/minizip'], link_with: unzip),
)
