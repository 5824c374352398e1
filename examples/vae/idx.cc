#include "examples/vae/idx.h"

#include <ATen/ops/from_blob.h>
#include <zlib.h>

#include <cstring>
#include <memory>
#include <vector>

namespace vae {
namespace {

constexpr uint32_t kUnsignedBytes = 0x08;
constexpr uint64_t kMaxPixels = uint64_t{1} << 16;
constexpr uint64_t kMaxBytes = uint64_t{1} << 31;

class Reader {
 public:
  // zlib passes a file that is not gzipped through as it is.
  explicit Reader(const std::string& path)
      : path_(path), file_(gzopen(path.c_str(), "rb"), gzclose) {
    TORCH_CHECK(file_ != nullptr, "cannot open '", path, "': ", std::strerror(errno));
  }

  // Fewer at the end of the file. Memory grows as they arrive, so a header cannot claim it.
  std::vector<uint8_t> read(uint64_t count) {
    constexpr uint64_t kChunk = 1 << 20;
    std::vector<uint8_t> bytes;
    while (bytes.size() < count) {
      const size_t had = bytes.size();
      const auto wanted = static_cast<unsigned>(count - had < 2 * kChunk ? count - had : kChunk);
      bytes.resize(had + wanted);
      const int got = gzread(file_.get(), bytes.data() + had, wanted);
      check_stream();
      bytes.resize(had + got);
      if (got == 0) break;
    }
    return bytes;
  }

 private:
  void check_stream() const {
    int status = Z_OK;
    gzerror(file_.get(), &status);
    TORCH_CHECK(status != Z_ERRNO, "cannot read '", path_, "': ", std::strerror(errno));
    TORCH_CHECK(status == Z_OK, "'", path_, "' is a ",
                status == Z_BUF_ERROR ? "truncated" : "corrupt", " gzip file; fetch it again");
  }

  std::string path_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

uint32_t big_endian(const std::vector<uint8_t>& bytes, size_t word) {
  uint32_t value = 0;
  for (size_t i = 0; i < 4; ++i) value = value << 8 | bytes[4 * word + i];
  return value;
}

}  // namespace

at::Tensor read_idx_images(const std::string& path) {
  Reader reader(path);
  const std::vector<uint8_t> magic = reader.read(4);
  TORCH_CHECK(magic.size() == 4 && magic[0] == 0 && magic[1] == 0, "'", path,
              "' is not an IDX file; give one such as MNIST's train-images-idx3-ubyte.gz");
  TORCH_CHECK(magic[2] == kUnsignedBytes && magic[3] == 3, "'", path, "' holds ", int{magic[3]},
              "-dimensional data of IDX type ", int{magic[2]},
              magic[3] == 1 ? ", perhaps labels" : "",
              "; give a file of images: 3 dimensions of type 8, unsigned bytes");
  const std::vector<uint8_t> header = reader.read(12);
  TORCH_CHECK(header.size() == 12, "'", path, "' is truncated within its header; fetch it again");
  const int64_t count = big_endian(header, 0);
  const int64_t height = big_endian(header, 1);
  const int64_t width = big_endian(header, 2);
  const std::string claim = c10::str(count, " images of ", height, "x", width, " pixels");
  const uint64_t pixels = static_cast<uint64_t>(height) * width;
  TORCH_CHECK(count > 0 && pixels > 0, "'", path, "' is empty: its header claims ", claim);
  TORCH_CHECK(pixels <= kMaxPixels && count * pixels <= kMaxBytes, "'", path, "' claims ", claim,
              ", past the limit of ", kMaxPixels,
              " pixels an image and 2 GiB in all; check that it ", "is not corrupt");

  // zlib checks the end of the stream only if one read asks for more than is there.
  std::vector<uint8_t> bytes = reader.read(count * pixels + 1);
  TORCH_CHECK(bytes.size() >= count * pixels, "'", path, "' is truncated: its header claims ",
              claim, ", but it holds only ", bytes.size() / pixels, "; fetch it again");
  TORCH_CHECK(bytes.size() == count * pixels, "'", path, "' holds more than the ", claim,
              " that its header claims; check that it is not corrupt");
  return at::from_blob(bytes.data(), {count, height, width}, at::kByte).clone();
}

}  // namespace vae
