#include "aleator/stochastic/distributions/multinomial.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <bit>

#include "aleator/stochastic/distributions/binomial.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"

namespace aleator {

using namespace internal;

Multinomial::Multinomial(int64_t total_count, const at::Tensor& chances, ChanceForm form)
    : Family({this, "Multinomial"}, {classes_argument(chances, form)}, kCount),
      chances_(name(), given(0), form),
      total_count_(total_count) {
  set_shapes(batch_shape(), chances_.classes());
  TORCH_CHECK(total_count >= 0, "Multinomial: total_count must not be negative, but is ",
              total_count);
}

at::Tensor Multinomial::log_prob(const at::Tensor& value) const {
  const at::Tensor counts = wide(checked(value));
  require("value", "sum to total_count along its last dimension",
          [&] { return counts.sum(-1) == total_count_; });
  // Normalised again, since the counts multiply the rounding of the first time.
  const at::Tensor log_p = wide(chances_.log_p());
  const at::Tensor terms =
      weigh(counts, log_p - log_p.detach().logsumexp(-1, /*keepdim=*/true)) - (counts + 1).lgamma();
  return result_for(value, terms.sum(-1) + (counts.sum(-1) + 1).lgamma());
}

at::Tensor Multinomial::mean() const { return rounded(chances_.p() * total_count_); }

at::Tensor Multinomial::variance() const {
  return rounded(chances_.p() * (1 - chances_.p()) * total_count_);
}

// Each count is binomial.
at::Tensor Multinomial::entropy() const {
  const at::Tensor p = chances_.wide_p().clamp_max(1);
  const NoValidation checked_already;
  const Binomial each = Binomial::from_probs(static_cast<double>(total_count_), p);
  const at::Tensor counts = each.enumerate_support();
  const at::Tensor log_orders =
      (each.prob(counts) * (counts + 1).lgamma()).sum(at::IntArrayRef{0, -1});
  return rounded(log_orders - total_count_ * weigh(p, log_of(p)).sum(-1) -
                 std::lgamma(total_count_ + 1));
}

// Splits the trials between the two halves of the classes, and so on down.
at::Tensor Multinomial::draw(at::IntArrayRef sample_shape,
                             const OptionalGenerator& generator) const {
  check_countable(wide(given(0)).new_full({}, total_count_));
  const int64_t classes = chances_.classes();
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(classes)));
  const at::Tensor p = at::constant_pad_nd(chances_.wide_p(), {0, padded - classes});
  c10::DimVector shape = draw_shape(sample_shape);
  shape.back() = 1;
  at::Tensor counts = spread(p.new_full({}, total_count_), shape);
  for (int64_t groups = 1; groups < padded; groups *= 2) {
    const at::Tensor halves = p.unflatten(-1, {groups, 2, padded / groups / 2}).sum(-1);
    const at::Tensor shares = halves / moved_into(halves.sum(-1, /*keepdim=*/true), kPositive);
    const at::Tensor first =
        binomial_draw(counts, shares.select(-1, 0), shares.select(-1, 1), generator);
    counts = at::stack({first, counts - first}, -1).flatten(-2);
  }
  return rounded(counts.slice(-1, 0, classes)).contiguous();
}

}  // namespace aleator
