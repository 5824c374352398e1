// Reads the IDX files of MNIST and its kin.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>

namespace vae {

// The images in a file, gzipped or not, as uint8 [count, height, width]. Throws c10::Error.
at::Tensor read_idx_images(const std::string& path);

}  // namespace vae
