#include "examples/vae/pictures.h"

#include <ATen/ops/constant_pad_nd.h>
#include <absl/strings/str_format.h>
#include <png.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>

namespace vae {
namespace {

namespace fs = std::filesystem;

void replace_file(const fs::path& path, std::string_view contents) {
  const fs::path draft = path.string() + ".part";
  std::ofstream out(draft, std::ios::binary);
  out << contents;
  out.close();
  std::error_code error(out ? 0 : errno, std::generic_category());
  if (out) fs::rename(draft, path, error);
  if (out && !error) return;
  std::error_code ignored;
  fs::remove(draft, ignored);
  TORCH_CHECK(false, "cannot write ", path, ": ", error.message());
}

// Maps values to pixels, and marks round ones.
struct Axis {
  Axis(double least, double most, double first_pixel, double last_pixel)
      : first(first_pixel), last(last_pixel) {
    const double span = std::max(most - least, 5.0);
    step = std::pow(10, std::floor(std::log10(span / 5)));
    step *= span / step > 20 ? 5 : span / step > 10 ? 2 : 1;
    low = std::floor(least / step) * step;
    marks = std::max(1, static_cast<int>(std::ceil((most - low) / step)));
  }
  double mark(int i) const { return low + i * step; }
  double pixel(double value) const {
    return first + (value - low) / (marks * step) * (last - first);
  }

  double first, last, step, low;
  int marks;
};

}  // namespace

void write_image_grid(const fs::path& path, const at::Tensor& rows) {
  const int64_t zoom = std::max<int64_t>(1, 56 / std::max(rows.size(2), rows.size(3)));
  const at::Tensor tiles = rows.repeat_interleave(zoom, 2).repeat_interleave(zoom, 3);
  const at::Tensor framed = at::constant_pad_nd(tiles, {2, 2, 2, 2}, 0.5);
  const at::Tensor pixels =
      framed.transpose(1, 2).flatten(2).flatten(0, 1).mul(255).round().to(at::kByte).contiguous();

  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = static_cast<png_uint_32>(pixels.size(1)),
                     .height = static_cast<png_uint_32>(pixels.size(0)),
                     .format = PNG_FORMAT_GRAY};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string png(size, '\0');
  TORCH_CHECK(
      png_image_write_to_memory(&image, png.data(), &size, 0, pixels.const_data_ptr(), 0, nullptr),
      "cannot encode ", path, ": ", image.message);
  png.resize(size);
  replace_file(path, png);
}

void write_learning_curve(const fs::path& path, const std::vector<Epoch>& epochs) {
  std::vector<double> values;
  for (const Epoch& epoch : epochs) {
    values.insert(values.end(), {epoch.training_elbo, epoch.held_out_elbo});
  }
  const auto [least, most] = std::ranges::minmax(values);
  const Axis x(0, static_cast<double>(epochs.size()), 70, 620);
  const Axis y(least, most, 350, 40);

  std::string svg = R"svg(<svg xmlns="http://www.w3.org/2000/svg" width="640" height="400"
 font-family="sans-serif" font-size="13" text-anchor="middle">
<rect width="640" height="400" fill="white"/>
<text x="345" y="392">epoch</text>
<text transform="translate(18 195) rotate(-90)">ELBO (nats an image)</text>
)svg";
  for (int i = 0; i <= x.marks; ++i) {
    absl::StrAppendFormat(&svg, "<text x='%.1f' y='370'>%g</text>\n", x.pixel(x.mark(i)),
                          x.mark(i));
  }
  for (int i = 0; i <= y.marks; ++i) {
    absl::StrAppendFormat(&svg,
                          "<path d='M70 %1$.1f H620' stroke='#ddd'/>"
                          "<text x='64' y='%1$.1f' dy='4' text-anchor='end'>%2$g</text>\n",
                          y.pixel(y.mark(i)), y.mark(i));
  }
  const auto plot = [&](double Epoch::* series, const char* label, const char* colour, int left) {
    std::string points;
    for (size_t i = 0; i < epochs.size(); ++i) {
      absl::StrAppendFormat(&points, "%.1f,%.1f ", x.pixel(static_cast<double>(i + 1)),
                            y.pixel(epochs[i].*series));
    }
    absl::StrAppendFormat(&svg,
                          "<polyline points='%1$s' fill='none' stroke='%2$s' stroke-width='2'/>\n"
                          "<circle cx='%3$.1f' cy='%4$.1f' r='3' fill='%2$s'/>\n"
                          "<text x='%5$d' y='24' fill='%2$s'>%6$s</text>\n",
                          points, colour, x.pixel(static_cast<double>(epochs.size())),
                          y.pixel(epochs.back().*series), left, label);
  };
  plot(&Epoch::training_elbo, "training", "#0072b2", 300);
  plot(&Epoch::held_out_elbo, "held out", "#d55e00", 390);
  replace_file(path, svg + "</svg>\n");
}

void prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  TORCH_CHECK(!error, "cannot write to the folder ", folder, ": ", error.message(),
              "; choose another with --output");
}

}  // namespace vae
