#include "aleator/dispatch/files/internal/archive.h"

#include <ATen/EmptyTensor.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <c10/util/error.h>
#include <nlohmann/json.hpp>

#include <bit>
#include <fstream>

#include "aleator/dispatch/files/internal/atomic_file.h"
#include "aleator/dispatch/files/internal/crc32c.h"

namespace aleator::internal {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");
// safetensors' own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

std::string checksum_of(const Archive& archive) {
  uint32_t sum = extend_crc32c(0, archive.document);
  for (const at::Tensor& buffer : archive.buffers) sum = extend_crc32c(sum, bytes_of(buffer));
  return absl::StrFormat("%08x", sum);
}

json buffer_entry(uint64_t begin, uint64_t end) {
  return {{"dtype", "U8"}, {"shape", {end - begin}}, {"data_offsets", {begin, end}}};
}

class ArchiveReader {
 public:
  ArchiveReader(std::string_view operation, const std::filesystem::path& path, int64_t max_bytes)
      : where_(c10::str(operation, ": ", path)) {
    std::error_code error;
    // This also refuses a pipe or a device, which opening could wait on for ever.
    left_ = std::filesystem::file_size(path, error);
    TORCH_CHECK(!error, where_, " cannot be read as a regular file: ", error.message(),
                "; check the path");
    TORCH_CHECK(std::cmp_less_equal(left_, max_bytes), where_, " has ", left_,
                " bytes, past the limit of ", max_bytes, "; raise max_bytes");
    file_.open(path, std::ios::binary);
    TORCH_CHECK(file_.is_open(), where_, " cannot be read: ", c10::utils::str_error(errno));
  }

  Archive read(Format format) {
    const json header = read_header();
    Archive archive;
    try {
      const auto metadata = header.find("__metadata__");
      TORCH_CHECK(metadata != header.end() && metadata->contains("format") &&
                      metadata->at("format") == format.name,
                  where_, " is a safetensors file, but not an ", format.name, "; check the path");
      expect(absl::SimpleAtoi(metadata->at("version").get<std::string>(), &archive.version) &&
                 archive.version > 0,
             "its version is not a positive number");
      TORCH_CHECK(archive.version <= format.version, where_, " has format version ",
                  archive.version, ", and this Aleator reads up to ", format.version,
                  "; upgrade Aleator");
      archive.document = metadata->at("document").get<std::string>();
      for (uint64_t begin = 0; archive.buffers.size() + 1 < header.size();) {
        const json& entry = header.at(absl::StrCat(archive.buffers.size()));
        const auto end = entry.at("data_offsets").at(1).get<uint64_t>();
        expect(end >= begin && entry == buffer_entry(begin, end), "its buffers do not line up");
        archive.buffers.push_back(read_bytes(end - std::exchange(begin, end)));
      }
      expect(left_ == 0, "it goes on after its last buffer");
      expect(metadata->at("crc32c") == checksum_of(archive), "its checksum does not match");
    } catch (const json::exception& error) {
      expect(false, error.what());
    }
    return archive;
  }

 private:
  void expect(bool holds, std::string_view problem) const {
    TORCH_CHECK(holds, where_, " is corrupt (", problem, "); save or copy it again");
  }

  at::Tensor read_bytes(uint64_t count) {
    const auto truncated = [&] { return where_ + " is truncated; save or copy it again"; };
    TORCH_CHECK(count <= left_, truncated());
    at::Tensor bytes = at::detail::empty_cpu({static_cast<int64_t>(count)}, at::kByte);
    file_.read(static_cast<char*>(bytes.mutable_data_ptr()), static_cast<std::streamsize>(count));
    TORCH_CHECK(file_.good(), truncated());
    left_ -= count;
    return bytes;
  }

  json read_header() {
    uint64_t size = 0;
    std::memcpy(&size, read_bytes(sizeof size).const_data_ptr(), sizeof size);
    TORCH_CHECK(size <= kMaxHeaderBytes && (left_ == 0 || file_.peek() == '{'), where_,
                " is corrupt, or is not a safetensors file; check the path");
    const at::Tensor text = read_bytes(size);
    json header = json::parse(bytes_of(text), nullptr, /*allow_exceptions=*/false);
    // The parser takes a zero byte for the end.
    expect(header.is_object() && bytes_of(text).find('\0') == std::string_view::npos,
           "its header is not a JSON object");
    return header;
  }

  std::string where_;
  uint64_t left_;
  std::ifstream file_;
};

}  // namespace

std::string_view bytes_of(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

void save_archive(std::string_view operation, const std::filesystem::path& path, Format format,
                  const Archive& archive) {
  json header = {{"__metadata__",
                  {{"format", format.name},
                   {"version", absl::StrCat(format.version)},
                   {"document", archive.document},
                   {"crc32c", checksum_of(archive)}}}};
  uint64_t offset = 0;
  for (size_t i = 0; i < archive.buffers.size(); ++i) {
    header[absl::StrCat(i)] = buffer_entry(offset, offset + archive.buffers[i].nbytes());
    offset += archive.buffers[i].nbytes();
  }
  std::string text = header.dump();
  text.append((8 - text.size() % 8) % 8, ' ');
  const uint64_t size = text.size();
  TORCH_CHECK(size <= kMaxHeaderBytes, operation, ": the description would take ", size,
              " bytes, past the format's limit of ", kMaxHeaderBytes, "; save it in parts");

  std::vector<std::string_view> parts = {{reinterpret_cast<const char*>(&size), sizeof size}, text};
  for (const at::Tensor& buffer : archive.buffers) parts.push_back(bytes_of(buffer));
  write_atomically(operation, path, parts);
}

Archive load_archive(std::string_view operation, const std::filesystem::path& path, Format format,
                     int64_t max_bytes) {
  return ArchiveReader(operation, path, max_bytes).read(format);
}

}  // namespace aleator::internal
