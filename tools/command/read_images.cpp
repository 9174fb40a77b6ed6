#include <stb_image.h>
#include <stb_image_resize.h>

#include "failure.hpp"
#include "samples.hpp"

namespace onnx2lite::command {
namespace {

struct Image {
  int width = 0;
  int height = 0;
  int channels = 0;
  std::vector<float> pixels;

  /// Under a triangle as wide as a pixel of the result, so that shrinking does not alias.
  void resize(int new_height, int new_width) {
    if (new_height == height && new_width == width) return;
    std::vector<float> resized(
        static_cast<std::size_t>(std::int64_t{new_height} * new_width * channels));
    if (stbir_resize_float_generic(pixels.data(), width, height, 0, resized.data(), new_width,
                                   new_height, 0, channels, STBIR_ALPHA_CHANNEL_NONE, 0,
                                   STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR,
                                   nullptr) == 0)
      throw Failure("cannot resize an image");
    *this = {new_width, new_height, channels, std::move(resized)};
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

Image load_image(const Path& path, int channels) {
  const InputFile file(path);
  const Bytes bytes = file.bytes();
  const std::string cannot = "cannot read the image " + path.u8string() + ": ";
  // The decoder takes their bytes in the wrong order.
  if (!bytes.empty() && bytes[0] == 'P' &&
      stbi_is_16_bit_from_memory(bytes.data(), length_of(bytes)) != 0)
    throw Failure(cannot + "it is a PNM file of 16 bits; save it as PNG");
  Image image;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(bytes.data(), length_of(bytes), &image.width, &image.height,
                            &image.channels, channels),
      stbi_image_free);
  if (!pixels) throw Failure(cannot + stbi_failure_reason());
  if (image.width <= 0 || image.height <= 0) throw Failure(cannot + "it has no pixels");
  image.channels = channels;
  image.pixels.assign(pixels.get(),
                      pixels.get() + std::int64_t{image.width} * image.height * channels);
  return image;
}

float for_channel(const std::vector<float>& numbers, std::size_t channel, float absent) {
  return numbers.empty() ? absent : numbers[channel % numbers.size()];
}

struct Images {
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
    int count = 0;
    for (values.clear(); count < batch && position < paths.size(); ++count) {
      Image image = load_image(paths[position++], channels);
      if (height < 0) height = image.height;
      if (width < 0) width = image.width;
      image.resize(height, width);
      append(image, is_planar);
    }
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
};

}  // namespace

SampleFiles read_images(const std::vector<Path>& paths, const Normalization& normalization) {
  SampleFiles files;
  const auto images = std::make_shared<Images>();
  images->normalization = normalization;
  images->tally = files.tally;
  std::copy_if(paths.begin(), paths.end(), std::back_inserter(images->paths), is_image);
  files.tally->left_out = paths.size() - images->paths.size();
  if (!images->paths.empty())
    files.source = [images](View<TensorDescription> inputs) { return images->next(inputs); };
  return files;
}

}  // namespace onnx2lite::command
