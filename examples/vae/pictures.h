// The demo's two pictures. A file is replaced whole or not at all.
#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <vector>

namespace vae {

// `rows` is [rows, columns, height, width], with values from 0 to 1.
void write_image_grid(const std::filesystem::path& path, const at::Tensor& rows);

struct Epoch {
  double training_elbo;
  double held_out_elbo;
};

void write_learning_curve(const std::filesystem::path& path, const std::vector<Epoch>& epochs);

// Makes the folder if need be, and throws unless files can be written in it.
void prepare_folder(const std::filesystem::path& folder);

}  // namespace vae
