#include <stb_image.h>

#include <cctype>

#include "failure.hpp"
#include "samples.hpp"

namespace onnx2lite::command {
namespace {

struct Image {
  int width = 0;
  int height = 0;
  int channels = 0;
  std::unique_ptr<stbi_uc, void (*)(void*)> pixels{nullptr, stbi_image_free};

  /// The mean under a triangle as wide as one pixel of the result, so that shrinking does not
  /// alias.
  float sample(int channel, int y, int x, int new_height, int new_width) const {
    const auto taps = [](int at, int from, int to, const auto& visit) {
      const double scale = static_cast<double>(from) / to;
      const double center = (at + 0.5) * scale - 0.5;
      const double reach = std::max(scale, 1.0);
      for (int i = std::max(static_cast<int>(std::ceil(center - reach)), 0);
           i < from && i < center + reach; ++i)
        visit(i, 1 - std::fabs(i - center) / reach);
    };
    double sum = 0;
    double weight = 0;
    taps(y, height, new_height, [&](int row, double a) {
      taps(x, width, new_width, [&](int column, double b) {
        sum += a * b * pixels.get()[(std::int64_t{row} * width + column) * channels + channel];
        weight += a * b;
      });
    });
    return static_cast<float>(sum / weight);
  }
};

Image load_image(const Path& path, int channels) {
  const InputFile file(path);
  Image image;
  int stored_channels = 0;
  image.channels = channels;
  image.pixels.reset(stbi_load_from_memory(
      file.bytes().data(), static_cast<int>(std::min<std::size_t>(file.bytes().size(), INT_MAX)),
      &image.width, &image.height, &stored_channels, channels));
  if (!image.pixels)
    throw Failure("cannot read the image " + path.u8string() + ": " + stbi_failure_reason());
  return image;
}

float for_channel(const std::vector<float>& numbers, int channel, float absent) {
  return numbers.empty() ? absent : numbers[static_cast<std::size_t>(channel) % numbers.size()];
}

struct Images {
  std::vector<SampleArray> next(View<TensorDescription> inputs) {
    if (position == paths.size()) return {};
    const View<std::int32_t> shape = inputs.size() == 1 ? inputs[0].shape : View<std::int32_t>();
    const auto is_colour = [&](std::size_t axis) { return shape[axis] == 1 || shape[axis] == 3; };
    if (shape.size() != 4 || shape[0] > 1 || (!is_colour(1) && !is_colour(3)))
      throw Failure(
          "images suit a model with one input of one image with 1 or 3 channels; use a .npz file");
    const bool is_planar = is_colour(1);
    const int channels = shape[is_planar ? 1 : 3];
    for (const auto* list : {&normalization.mean, &normalization.deviation}) {
      if (list->size() > 1 && static_cast<int>(list->size()) != channels)
        throw Failure("--mean and --std need one number, or one for each of " +
                      std::to_string(channels) + " channels");
    }
    const Image image = load_image(paths[position++], channels);
    const int height = shape[is_planar ? 2 : 1] < 0 ? image.height : shape[is_planar ? 2 : 1];
    const int width = shape[is_planar ? 3 : 2] < 0 ? image.width : shape[is_planar ? 3 : 2];
    const std::int64_t area = std::int64_t{height} * width;
    values.resize(static_cast<std::size_t>(area * channels));
    for (std::int64_t i = 0; i < area * channels; ++i) {
      const auto channel = static_cast<int>(is_planar ? i / area : i % channels);
      const std::int64_t pixel = is_planar ? i % area : i / channels;
      const float value = image.sample(channel, static_cast<int>(pixel / width),
                                       static_cast<int>(pixel % width), height, width);
      values.data()[i] = (value - for_channel(normalization.mean, channel, 0)) /
                         for_channel(normalization.deviation, channel, 1);
    }
    SampleArray array{"",
                      ElementType::Float32,
                      {1, height, width, channels},
                      {values.data(), values.size() * sizeof(float)}};
    if (is_planar) array.shape = {1, channels, height, width};
    return {array};
  }

  Normalization normalization;
  std::vector<Path> paths;
  std::size_t position = 0;
  std::vector<float> values;
};

}  // namespace

SampleFiles read_images(const Path& folder, const Normalization& normalization) {
  const auto images = std::make_shared<Images>();
  images->normalization = normalization;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    std::string extension = entry.path().extension().u8string();
    for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    const bool is_hidden = entry.path().filename().u8string()[0] == '.';
    if (!is_hidden && detail::has_word(".png .jpg .jpeg .bmp .ppm .pgm", extension))
      images->paths.push_back(entry.path());
  }
  if (images->paths.empty())
    throw Failure("there are no PNG, JPEG, BMP or PNM images in " + folder.u8string());
  std::sort(images->paths.begin(), images->paths.end());
  SampleFiles files;
  files.source = [images](View<TensorDescription> inputs) { return images->next(inputs); };
  *files.count = images->paths.size();
  return files;
}

}  // namespace onnx2lite::command
