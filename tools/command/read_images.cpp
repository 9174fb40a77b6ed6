#include <stb_image.h>
#include <stb_image_resize.h>

#include "failure.hpp"
#include "listings.hpp"
#include "orientation.hpp"
#include "samples.hpp"

namespace onnx2lite::command {
namespace {

struct Image {
  int width = 0;
  int height = 0;
  int channels = 0;
  bool has_16_bits = false;
  std::vector<float> pixels;

  /// With a triangle filter as wide as a pixel of the result, so that shrinking does not alias.
  void resize(int new_height, int new_width) {
    if (new_height == height && new_width == width) return;
    std::vector<float> resized(
        static_cast<std::size_t>(std::int64_t{new_height} * new_width * channels));
    if (stbir_resize_float_generic(pixels.data(), width, height, 0, resized.data(), new_width,
                                   new_height, 0, channels, STBIR_ALPHA_CHANNEL_NONE, 0,
                                   STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR,
                                   nullptr) == 0)
      throw Failure("cannot resize an image");
    *this = {new_width, new_height, channels, has_16_bits, std::move(resized)};
  }

  void turn(Orientation orientation) {
    Image upright{width, height, channels, has_16_bits, {}};
    if (orientation.swaps_axes) std::swap(upright.width, upright.height);
    upright.pixels.reserve(pixels.size());
    for (int y = 0; y < upright.height; ++y) {
      for (int x = 0; x < upright.width; ++x) {
        std::int64_t row = orientation.mirrors_rows ? upright.height - 1 - y : y;
        std::int64_t column = orientation.mirrors_columns ? upright.width - 1 - x : x;
        if (orientation.swaps_axes) std::swap(row, column);
        const float* pixel = pixels.data() + (row * width + column) * channels;
        upright.pixels.insert(upright.pixels.end(), pixel, pixel + channels);
      }
    }
    *this = std::move(upright);
  }
};

int length_of(Bytes bytes) {
  return static_cast<int>(std::min<std::size_t>(bytes.size(), INT_MAX));
}

bool is_image(const Path& path) {
  const InputFile file(path);
  int unused = 0;
  const bool is_read = stbi_info_from_memory(file.bytes().data(), length_of(file.bytes()), &unused,
                                             &unused, &unused) != 0;
  const bool is_other_format =
      file.bytes().size() > 4 && std::memcmp(file.bytes().data(), "RIFF", 4) == 0;
  // One that is damaged is refused, when it is loaded.
  return is_read || (!is_other_format && detail::has_word(".png .jpg .jpeg .bmp .ppm .pgm",
                                                          lower_case_extension(path)));
}

template <class Pixel>
using Decoder = Pixel* (*)(const stbi_uc*, int, int*, int*, int*, int);

/// With 0 channels, in those of the file. No pixels if it cannot be read.
template <class Pixel>
Image decode(Decoder<Pixel> decoder, Bytes bytes, int channels) {
  Image image;
  const std::unique_ptr<Pixel, void (*)(void*)> pixels(
      decoder(bytes.data(), length_of(bytes), &image.width, &image.height, &image.channels,
              channels),
      stbi_image_free);
  if (channels != 0) image.channels = channels;
  image.has_16_bits = sizeof(Pixel) == 2;
  if (pixels && image.width > 0 && image.height > 0)
    image.pixels.assign(pixels.get(),
                        pixels.get() + std::int64_t{image.width} * image.height * image.channels);
  return image;
}

/// stb_image 2.27 leaves these pixels big-endian, and changes their channels as if they had 8 bits.
Image decode_16_bit_pnm(Bytes bytes, int channels) {
  constexpr std::string_view kLowByteOfOne("P5 1 1 65535\n\0\1", 15);
  static const bool kSwapsBytes = decode(stbi_load_16_from_memory, kLowByteOfOne, 0).pixels[0] != 1;
  Image image = decode(stbi_load_16_from_memory, bytes, 0);
  for (float& pixel : image.pixels) {
    const auto word = static_cast<unsigned>(pixel);
    if (kSwapsBytes) pixel = static_cast<float>((word & 0xFFU) << 8 | word >> 8);
  }
  if (image.channels == channels) return image;
  const std::vector<float> given = std::exchange(image.pixels, {});
  for (auto pixel = given.begin(); pixel != given.end(); pixel += image.channels) {
    // The weights are those that stb_image has for all other files.
    const float grey =
        image.channels == 1 ? *pixel : (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2]) / 256;
    image.pixels.insert(image.pixels.end(), static_cast<std::size_t>(channels), std::floor(grey));
  }
  image.channels = channels;
  return image;
}

/// Not yet turned upright.
Image load_image(const Path& path, Bytes bytes, int channels) {
  Image image;
  if (stbi_is_16_bit_from_memory(bytes.data(), length_of(bytes)) == 0) {
    image = decode(stbi_load_from_memory, bytes, channels);
  } else if (bytes[0] == 'P') {
    image = decode_16_bit_pnm(bytes, channels);
  } else {
    image = decode(stbi_load_16_from_memory, bytes, channels);
  }
  if (!image.pixels.empty()) return image;
  const bool is_empty = (image.width == 0) != (image.height == 0) || !stbi_failure_reason();
  throw Failure("cannot read the image " + path.u8string() + ": " +
                (is_empty ? "it has no pixels" : stbi_failure_reason()));
}

float for_channel(const std::vector<float>& numbers, std::size_t channel, float absent) {
  return numbers.empty() ? absent : numbers[channel % numbers.size()];
}

/// An input of open size takes each image at its own. The activations of a network for a whole
/// photograph take gigabytes, so that is refused before any image is decoded.
void require_modest_size(const Path& path, const TensorDescription& input, bool is_planar) {
  constexpr std::int64_t kMostPixels = 1 << 21;  // Full HD fits.
  const InputFile file(path);
  int width = 0;
  int height = 0;
  stbi_info_from_memory(file.bytes().data(), length_of(file.bytes()), &width, &height, nullptr);
  if (orientation_of(file.bytes()).swaps_axes) std::swap(width, height);
  const int given_height = input.shape[is_planar ? 2 : 1];
  const int given_width = input.shape[is_planar ? 3 : 2];
  // A BMP that is stored from the top has a negative height.
  const std::int64_t rows = given_height < 0 ? std::llabs(height) : given_height;
  const std::int64_t columns = given_width < 0 ? width : given_width;
  if (rows * columns <= kMostPixels) return;
  std::string example;
  for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
    const int usual = axis == 0 ? 1 : 224;
    example +=
        (axis == 0 ? ":" : ",") + std::to_string(input.shape[axis] < 0 ? usual : input.shape[axis]);
  }
  const std::string name = printable(input.name);
  throw Failure("the size of the input '" + name + "' is open, so the model would run on all " +
                std::to_string(columns) + " x " + std::to_string(rows) + " pixels of " +
                path.u8string() + ". Give the size to scale the images to, as in --shape " + name +
                example + "; to keep it open, shrink them to 2 megapixels or fewer");
}

struct Images {
  /// Scaled to `height` and `width`. One that is open is set to the image's own.
  Image load_next(int channels, int& height, int& width) {
    const Path& path = paths[position++];
    const InputFile file(path);
    Image image = load_image(path, file.bytes(), channels);
    compare_with_first(image, path);
    const Orientation orientation = orientation_of(file.bytes());
    int& stored_height = orientation.swaps_axes ? width : height;
    int& stored_width = orientation.swaps_axes ? height : width;
    if (stored_height < 0) stored_height = image.height;
    if (stored_width < 0) stored_width = image.width;
    // A large image is cheaper to turn once it is small.
    image.resize(stored_height, stored_width);
    image.turn(orientation);
    return image;
  }

  /// Before resizing and normalizing, which make several values of one.
  void compare_with_first(const Image& image, const Path& path) {
    if (first_pixel.empty()) {
      first_pixel.assign(image.pixels.begin(), image.pixels.begin() + image.channels);
      have_16_bits = image.has_16_bits;
    }
    if (image.has_16_bits != have_16_bits)
      throw Failure("of the images " + paths[0].u8string() + " and " + path.u8string() +
                    ", one has pixels up to 255 and one up to 65,535; save all with the depth "
                    "that the model takes");
    for (std::size_t i = 0; !have_other_pixels && i < image.pixels.size(); ++i)
      have_other_pixels = image.pixels[i] != first_pixel[i % first_pixel.size()];
  }

  void append(const Image& image, bool is_planar) {
    const auto channels = static_cast<std::size_t>(image.channels);
    const std::size_t area = image.pixels.size() / channels;
    for (std::size_t i = 0; i < image.pixels.size(); ++i) {
      const std::size_t channel = is_planar ? i / area : i % channels;
      const float value = image.pixels[is_planar ? i % area * channels + channel : i];
      values.push_back((value - for_channel(normalization.mean, channel, 0)) /
                       for_channel(normalization.deviation, channel, 1));
    }
  }

  std::vector<SampleArray> next(View<TensorDescription> inputs) {
    if (position == paths.size() && !have_other_pixels)
      throw Failure(
          "the calibration images are all one colour; calibrate with images like those that the "
          "model will get");
    if (position == paths.size()) return {};
    const View<std::int32_t> shape = inputs.size() == 1 ? inputs[0].shape : View<std::int32_t>();
    const auto is_colour = [&](std::size_t axis) { return shape[axis] == 1 || shape[axis] == 3; };
    if (shape.size() != 4 || (!is_colour(1) && !is_colour(3)))
      throw Failure(
          "images suit a model with one input of images with 1 or 3 channels; use a .npz file");
    const bool is_planar = is_colour(1);
    const int channels = shape[is_planar ? 1 : 3];
    for (const auto* list : {&normalization.mean, &normalization.deviation}) {
      if (list->size() > 1 && static_cast<int>(list->size()) != channels)
        throw Failure("--mean and --std need one number, or one for each of " +
                      std::to_string(channels) + " channels");
    }
    int height = shape[is_planar ? 2 : 1];
    int width = shape[is_planar ? 3 : 2];
    const int batch = std::max(shape[0], 1);
    if (position == 0 && (height < 0 || width < 0)) {
      for (const Path& path : paths) require_modest_size(path, inputs[0], is_planar);
    }
    int count = 0;
    for (values.clear(); count < batch && position < paths.size(); ++count)
      append(load_next(channels, height, width), is_planar);
    tally->expected = (paths.size() - 1) / static_cast<std::size_t>(batch) + 1;
    SampleArray array{"",
                      ElementType::Float32,
                      {count, height, width, channels},
                      {values.data(), values.size() * sizeof(float)}};
    if (is_planar) array.shape = {count, channels, height, width};
    return {array};
  }

  Normalization normalization;
  std::shared_ptr<SampleTally> tally;
  std::vector<Path> paths;
  std::size_t position = 0;
  std::vector<float> values;
  std::vector<float> first_pixel;
  bool have_other_pixels = false;
  bool have_16_bits = false;
};

}  // namespace

SampleFiles read_images(const std::vector<Path>& paths, const Normalization& normalization) {
  SampleFiles files;
  const auto images = std::make_shared<Images>();
  images->normalization = normalization;
  images->tally = files.tally;
  std::copy_if(paths.begin(), paths.end(), std::back_inserter(images->paths), is_image);
  files.paths = images->paths;
  files.tally->left_out = paths.size() - images->paths.size();
  if (!images->paths.empty())
    files.source = [images](View<TensorDescription> inputs) { return images->next(inputs); };
  return files;
}

}  // namespace onnx2lite::command
