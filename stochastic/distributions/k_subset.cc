#include "aleator/stochastic/distributions/k_subset.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <bit>
#include <ranges>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/noise.h"

namespace aleator {

using namespace internal;

// The items are the leaves of a binary tree. A node's subsets of one size are the pairs of its two
// halves' subsets whose sizes add up to it.
struct KSubset::Tree {
  // From the leaves up, each of the shape [..., nodes, size, size in the first half]: the logarithm
  // of the summed weight of those subsets.
  std::vector<at::Tensor> splits;
  at::Tensor log_normaliser;
};

KSubset::Tree KSubset::tree() const {
  const auto leaves = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(items())));
  const at::Tensor padded = at::constant_pad_nd(scores(), {0, leaves - items()}, kNever);
  // [..., nodes, size].
  at::Tensor weights = at::constant_pad_nd(padded.unsqueeze(-1), {1, 0}, 0);
  Tree tree;
  while (weights.size(-2) > 1) {
    const int64_t half = weights.size(-1);
    const int64_t whole = std::min(2 * half - 1, k() + 1);
    const at::Tensor second_size = counting(whole, padded).unsqueeze(1) - counting(half, padded);
    const at::Tensor places = second_size.clamp(-1, half).flatten() + 1;
    const at::Tensor second = at::constant_pad_nd(weights.slice(-2, 1, {}, 2), {1, 1}, kNever)
                                  .index_select(-1, places)
                                  .unflatten(-1, {whole, half});
    tree.splits.push_back(weights.slice(-2, 0, {}, 2).unsqueeze(-2) + second);
    weights = tree.splits.back().logsumexp(-1);
  }
  tree.log_normaliser = weights.select(-1, k()).squeeze(-1);
  return tree;
}

at::Tensor KSubset::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor chosen = wide(checked(value, {0, 1, true, true, true, "be 0 or 1"}));
  require("value", "have k ones along its last dimension", [&] { return chosen.sum(-1) == k(); });
  return as_log_prob((chosen * scores()).sum(-1) - tree().log_normaliser);
}

// Passes the probabilities of each node's sizes down to its halves.
at::Tensor KSubset::inclusion() const {
  const IgnoreJumps trusted;
  const Tree whole = tree();
  at::Tensor sizes = (counting(k() + 1, given(0)) == k()).to(widest_dtype(given(0))).unsqueeze(0);
  for (const at::Tensor& split : std::views::reverse(whole.splits)) {
    const at::Tensor joint = sizes.unsqueeze(-1) * split.softmax(-1);
    const int64_t half = split.size(-1);
    // [size, size in the first half], read again as [size in the second half, size in the first].
    const at::Tensor size = counting(half, joint).unsqueeze(1) + counting(half, joint);
    const at::Tensor second = at::constant_pad_nd(joint, {0, 0, 0, 2 * half - 1 - split.size(-2)})
                                  .flatten(-2)
                                  .index_select(-1, (size * half + counting(half, joint)).flatten())
                                  .unflatten(-1, {half, half});
    sizes = at::stack({joint.sum(-2), second.sum(-1)}, -2).flatten(-3, -2);
  }
  return sizes.select(-1, 1).slice(-1, 0, items());
}

at::Tensor KSubset::variance() const {
  const at::Tensor p = inclusion();
  return per_element(p * (1 - p));
}

at::Tensor KSubset::mode() const { return encode(std::get<1>(given(0).topk(k()))); }

at::Tensor KSubset::entropy() const {
  return per_batch(tree().log_normaliser - (inclusion() * scores()).sum(-1));
}

at::Tensor KSubset::encode(const at::Tensor& indices) const {
  c10::DimVector shape(indices.sizes());
  shape.back() = items();
  return indices.new_zeros(shape, indices.options().dtype(dtype())).scatter(-1, indices, 1);
}

// Splits k between the two halves of the items, and so on down.
at::Tensor KSubset::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  c10::DimVector shape = draw_shape(sample_shape);
  shape.back() = 1;
  at::Tensor sizes = empty_noise(shape, at::kLong).fill_(k());
  const Tree whole = tree();
  for (const at::Tensor& split : std::views::reverse(whole.splits)) {
    c10::DimVector all(sizes.sizes());
    all.append({split.size(-2), split.size(-1)});
    const at::Tensor table = split.expand(all);
    all[all.size() - 2] = 1;
    const at::Tensor ways = table.gather(-2, sizes.unsqueeze(-1).unsqueeze(-1).expand(all));
    const at::Tensor noise = standard_gumbel(empty_noise(all, ways.scalar_type()), generator);
    const at::Tensor first = (ways + noise).argmax(-1).squeeze(-1).minimum(sizes);
    sizes = at::stack({first, (sizes - first).clamp_max(split.size(-1) - 1)}, -1).flatten(-2);
  }
  return sizes.slice(-1, 0, items()).to(dtype()).contiguous();
}

}  // namespace aleator
