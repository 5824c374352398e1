#include <nlohmann/json.hpp>

#include "aleator/dispatch/files/internal/archive.h"
#include "aleator/wrapper/packed/internal/packed_impl.h"
#include "aleator/wrapper/packed/packed.h"

namespace aleator {
namespace {

constexpr internal::Format kPackedFormat{"aleator.packed", 1};

}  // namespace

void save_packed(const at::Tensor& t, const std::filesystem::path& path) {
  const internal::Packed* packed = internal::Packed::of(t);
  TORCH_CHECK(packed != nullptr, "save_packed: t is not packed, or has plates or tags; use ",
              "pack(t, bits), or unwrap(t)");
  const nlohmann::json document = {{"bits", packed->bits()}, {"shape", t.sizes().vec()}};
  internal::save_archive("save_packed", path, kPackedFormat,
                         {.document = document.dump(),
                          .buffers = {packed_bytes(t.clone(at::MemoryFormat::Contiguous)).cpu()}});
}

at::Tensor load_packed(const std::filesystem::path& path, int64_t max_bytes) {
  const internal::Archive archive =
      internal::load_archive("load_packed", path, kPackedFormat, max_bytes);
  const std::string corrupt = c10::str("load_packed: ", path, " is corrupt");
  const auto document = nlohmann::json::parse(archive.document, nullptr, false);
  const auto is_whole = [](const nlohmann::json& number) { return number.is_number_integer(); };
  TORCH_CHECK(archive.buffers.size() == 1 && document.contains("bits") &&
                  is_whole(document["bits"]) && document.contains("shape") &&
                  document["shape"].is_array() && std::ranges::all_of(document["shape"], is_whole),
              corrupt, " (it lacks bits, a shape or one buffer); save or copy it again");
  const auto bits = document["bits"].get<int64_t>();
  const auto shape = document["shape"].get<std::vector<int64_t>>();
  TORCH_CHECK(internal::byte_count(shape, bits, corrupt) == archive.buffers[0].numel(), corrupt,
              " (it claims the shape ", at::IntArrayRef(shape), " at ", bits, " bits, and holds ",
              archive.buffers[0].numel(), " bytes); save or copy it again");
  return from_packed_bytes(archive.buffers[0], shape, bits);
}

}  // namespace aleator
