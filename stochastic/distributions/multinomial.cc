#include "aleator/stochastic/distributions/multinomial.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <bit>

#include "aleator/stochastic/distributions/binomial.h"
#include "aleator/stochastic/distributions/internal/large_counts.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"

namespace aleator {

using namespace internal;

Multinomial::Multinomial(const Parameter& total_count, const at::Tensor& chances, ChanceForm form)
    : Family({this, "Multinomial"},
             {classes_argument(chances, form),
              {"total_count", total_count, kCount, 0, /*counts=*/true}},
             kCount),
      chances_(name(), derived(0), form) {
  set_shapes(batch_shape(), chances_.classes());
  if (total_count.tensor() == nullptr) one_count_ = std::llround(total_count.number());
}

int64_t Multinomial::total_count() const {
  TORCH_CHECK(one_count_, "Multinomial: total_count was given as a tensor; ask for total_counts()");
  return *one_count_;
}

at::Tensor Multinomial::trials_of_row() const {
  const at::Tensor given_counts = wide(given(1)).unsqueeze(-1);
  return one_count_ ? given_counts.new_full({1}, *one_count_) : given_counts;
}

at::Tensor Multinomial::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor counts = wide(checked(value));
  const at::Tensor trials = trials_of_row().squeeze(-1);
  at::Tensor adds_up = counts.sum(-1) == trials;
  if (one_count_ || !AsComponents::is_on())
    require("value", "sum to total_count along its last dimension", [&] { return adds_up; });
  // Normalised again, since the counts multiply the rounding of the first time.
  const at::Tensor log_p = wide(chances_.log_p());
  const at::Tensor log_shares = log_p - log_p.detach().logsumexp(-1, /*keepdim=*/true);
  at::Tensor total =
      (weigh(counts, log_shares) - (counts + 1).lgamma()).sum(-1) + (counts.sum(-1) + 1).lgamma();
  if (may_be_large(trials)) total = multinomial_if_large(total, counts, log_shares.exp());
  return result_for(value, one_count_ ? total : at::where(adds_up, total, -kInf));
}

at::Tensor Multinomial::mean() const { return per_element(chances_.p() * trials_of_row()); }

at::Tensor Multinomial::variance() const {
  return per_element(chances_.p() * (1 - chances_.p()) * trials_of_row());
}

// Each count is binomial.
at::Tensor Multinomial::entropy() const {
  const IgnoreJumps trusted;
  const at::Tensor p = chances_.wide_p().clamp_max(1);
  const at::Tensor trials = trials_of_row();
  const NoValidation checked_already;
  const Binomial each = Binomial::from_probs(trials, p);
  const at::Tensor counts = each.enumerate_union();
  const at::Tensor log_orders =
      (each.prob(counts) * (counts + 1).lgamma()).sum(at::IntArrayRef{0, -1});
  return per_batch(log_orders - (trials * weigh(p, log_of(p))).sum(-1) -
                   (trials.squeeze(-1) + 1).lgamma());
}

// Splits the trials between the two halves of the classes, and so on down.
at::Tensor Multinomial::draw(at::IntArrayRef sample_shape,
                             const OptionalGenerator& generator) const {
  check_countable(trials_of_row());
  const int64_t classes = chances_.classes();
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(classes)));
  const at::Tensor p = at::constant_pad_nd(chances_.wide_p(), {0, padded - classes});
  c10::DimVector shape = draw_shape(sample_shape);
  shape.back() = 1;
  at::Tensor counts = spread(trials_of_row(), shape);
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
