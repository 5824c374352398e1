// The container of everything that Aleator stores: a safetensors file, with a format's name, its
// version, a document and a checksum in the metadata. docs/files.md describes it.
#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace aleator::internal {

struct Format {
  std::string_view name;
  // The one that is written. Every earlier one must still be read.
  int64_t version;
};

struct Archive {
  // Set by `load_archive`.
  int64_t version = 0;
  // Valid UTF-8.
  std::string document;
  // Contiguous uint8 vectors on the CPU.
  std::vector<at::Tensor> buffers;
};

// Both name `operation` in their errors.
void save_archive(std::string_view operation, const std::filesystem::path& path, Format format,
                  const Archive& archive);
Archive load_archive(std::string_view operation, const std::filesystem::path& path, Format format,
                     int64_t max_bytes);

// The memory of a contiguous tensor on the CPU.
std::string_view bytes_of(const at::Tensor& tensor);

}  // namespace aleator::internal
