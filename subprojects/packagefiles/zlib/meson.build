project('zlib', 'c')
sources = ['adler32.c', 'crc32.c', 'deflate.c', 'inffast.c', 'inflate.c', 'inftrees.c']
sources += ['trees.c', 'zutil.c']
sources += ['contrib/minizip/ioapi.c', 'contrib/minizip/unzip.c', 'contrib/minizip/zip.c']
minizip = static_library('minizip', sources, c_args: ['-DUSE_FILE32API', '-DNOCRYPT'], pic: true)
meson.override_dependency(
  'minizip',
  declare_dependency(include_directories: ['.', 'contrib/minizip'], link_with: minizip),
)
