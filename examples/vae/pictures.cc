#include "examples/vae/pictures.h"

#include <ATen/ops/constant_pad_nd.h>
#include <png.h>
#include <unistd.h>

#include <algorithm>

#include "examples/support/chart.h"

namespace vae {

namespace fs = std::filesystem;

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
  examples::replace_file(path, png);
}

void write_learning_curve(const fs::path& path, const std::vector<Epoch>& epochs) {
  examples::Series training{"training"};
  examples::Series held_out{"held out"};
  for (double number = 1; const Epoch& epoch : epochs) {
    training.points.emplace_back(number, epoch.training_elbo);
    held_out.points.emplace_back(number++, epoch.held_out_elbo);
  }
  examples::replace_file(
      path, examples::line_chart("epoch", "ELBO (nats an image)", {training, held_out}));
}

void prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  TORCH_CHECK(!error, "cannot write to the folder ", folder, ": ", error.message(),
              "; choose another with --output");
}

}  // namespace vae
