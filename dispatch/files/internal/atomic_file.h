#pragma once

#include <c10/util/ArrayRef.h>

#include <filesystem>
#include <string_view>

namespace aleator::internal {

// Afterwards `path` holds all of `parts`, in order; or this throws, naming `operation`, and `path`
// is as it was. A crash leaves one or the other too.
void write_atomically(std::string_view operation, const std::filesystem::path& path,
                      c10::ArrayRef<std::string_view> parts);

}  // namespace aleator::internal
