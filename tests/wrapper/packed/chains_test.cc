// Random chains of views and writes, on a packed tensor and on a uint8 one.
#include <random>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using Move = std::function<Tensor(const Tensor&)>;

class Chooser {
 public:
  Chooser(uint64_t seed, int64_t bits) : engine_(seed), bits_(bits) {}

  int64_t below(int64_t limit) { return limit == 0 ? 0 : static_cast<int64_t>(engine_() % limit); }
  Tensor fitting(at::IntArrayRef shape) const { return at::randint(1 << bits_, shape, at::kByte); }

  // One that is valid for a tensor like `t`.
  Move move(const Tensor& t) {
    if (t.dim() == 0) return [](const Tensor& x) { return x.unsqueeze(0); };
    const int64_t dim = below(t.dim());
    const int64_t other = below(t.dim());
    const int64_t size = t.size(dim);
    const int64_t start = below(size);
    const int64_t step = 1 + below(3);
    const int64_t length = size - start - below(size - start);
    const int64_t value = below(1 << bits_);
    const Tensor values = fitting(t.sizes());
    const Tensor some = at::randperm(size).slice(0, 0, step);
    c10::List<std::optional<Tensor>> indices;
    indices.resize(dim);
    indices.push_back(some);
    const Tensor few = values.index(indices);
    const std::vector<Move> reads = {
        [=](const Tensor& x) { return x.slice(dim, start, std::nullopt, step); },
        [=](const Tensor& x) { return x.narrow(dim, start, length); },
        [=](const Tensor& x) { return size > 0 ? x.select(dim, start) : x; },
        [=](const Tensor& x) { return x.transpose(dim, other); },
        [=](const Tensor& x) { return x.permute(at::IntArrayRef(rotated(x.dim(), dim))); },
        [=](const Tensor& x) { return x.reshape({x.numel()}); },
        [=](const Tensor& x) {
          return size % 2 == 0 ? x.view(x.sizes()).unflatten(dim, {2, size / 2}) : x;
        },
        [=](const Tensor& x) {
          return x.dim() < 4 ? x.unsqueeze(0).expand(widened(x.sizes())) : x;
        },
        [=](const Tensor& x) { return x.contiguous(); },
        [=](const Tensor& x) { return x.clone(); },
        [=](const Tensor& x) { return x.index(indices); },
        [=](const Tensor& x) { return x.index_select(dim, some); },
        [=](const Tensor& x) { return at::cat({x, x.narrow(dim, start, length)}, dim); },
        [=](const Tensor& x) { return x.fill_(value); },
    };
    const std::vector<Move> writes = {
        [=](const Tensor& x) { return x.copy_(values); },
        [=](const Tensor& x) { return x.copy_(x.flip(dim).to(at::kFloat)); },
        [=](const Tensor& x) { return x.bitwise_xor_(values); },
        [=](const Tensor& x) { return x.masked_fill_(values > value, value); },
        [=](const Tensor& x) { return x.index_put_(indices, few); },
    };
    const bool repeats = std::ranges::count(t.strides(), 0) > 0;
    return repeats || below(3) > 0 ? reads[below(std::ssize(reads))]
                                   : writes[below(std::ssize(writes))];
  }

 private:
  static std::vector<int64_t> rotated(int64_t dims, int64_t by) {
    std::vector<int64_t> order;
    for (int64_t i = 0; i < dims; ++i) order.push_back((i + by) % dims);
    return order;
  }
  static std::vector<int64_t> widened(at::IntArrayRef sizes) {
    std::vector<int64_t> wider = sizes.vec();
    wider.insert(wider.begin(), 2);
    return wider;
  }

  std::mt19937_64 engine_;
  int64_t bits_;
};

// With plates, both chains run through the tracked tensor's rules.
void run_chain(uint64_t seed, int64_t bits, bool plated) {
  at::manual_seed(seed);
  Chooser chooser(seed, bits);
  std::vector<int64_t> shape = {1 + chooser.below(5), 1 + chooser.below(150)};
  if (chooser.below(2) == 0) shape.insert(shape.begin() + chooser.below(3), 1 + chooser.below(4));
  Tensors plain = {chooser.fitting(shape)};
  Tensors packed = {pack(plain[0], bits)};
  for (Tensors* chain : {&plain, &packed}) {
    if (plated) (*chain)[0] = independent((*chain)[0], 0, "data");
  }
  for (int step = 0; step < 12; ++step) {
    const int64_t from = chooser.below(2) == 0 ? step : chooser.below(step + 1);
    const Move move = chooser.move(plain[from]);
    plain.push_back(move(plain[from]));
    packed.push_back(move(packed[from]));
    ASSERT_TRUE(plated || packed_bits(packed.back()) == bits) << "step " << step;
    for (size_t i = 0; i < plain.size(); ++i) {
      ASSERT_TRUE(unwrap(packed[i]).equal(unwrap(plain[i])))
          << "tensor " << i << " at step " << step;
    }
  }
}

TEST(PackedChains, AgreeWithUint8AtEveryWidth) {
  for (uint64_t seed = 0; seed < 1400; ++seed) {
    SCOPED_TRACE(c10::str("seed ", seed));
    ASSERT_NO_FATAL_FAILURE(run_chain(seed, 1 + static_cast<int64_t>(seed % 7), seed % 4 == 0));
  }
}

}  // namespace
}  // namespace aleator::test
