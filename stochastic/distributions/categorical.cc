#include "aleator/stochastic/distributions/categorical.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/searchsorted.h>
#include <c10/util/accumulate.h>

#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

Categorical::Categorical(const char* name, const at::Tensor& chances, ChanceForm form)
    : Family({this, name}, {classes_argument(chances, form)}, kCount),
      chances_(name, derived(0), form) {}

at::Tensor Categorical::log_prob(const at::Tensor& value) const {
  return pick(chances_.log_p(), value);
}

at::Tensor Categorical::prob(const at::Tensor& value) const { return pick(chances_.p(), value); }

at::Tensor Categorical::mode() const { return chances_.normalised().argmax(-1); }

at::Tensor Categorical::entropy() const { return rounded(chances_.entropy()); }

at::Tensor Categorical::enumerate_support() const {
  return over_batch(at::arange(classes(), given(0).options().dtype(at::kLong)));
}

// The first class whose cumulative probability passes each share of the total. That takes several
// copies of the table in double, so a large one is gone through in blocks of classes.
at::Tensor Categorical::inverse_cdf(const at::Tensor& shares) const {
  constexpr int64_t kManyClasses = 1 << 12;
  constexpr int64_t kBlocks = 32;
  const auto count_up_to = [](const at::Tensor& cdf, const at::Tensor& points) {
    return at::searchsorted(cdf.contiguous(), points, /*out_int32=*/false, /*right=*/true);
  };
  if (classes() < kManyClasses) {
    const at::Tensor cdf = chances_.wide_p().cumsum(-1);
    return count_up_to(cdf, shares * cdf.slice(-1, -1));
  }
  const std::vector<at::Tensor> blocks = chances_.normalised().detach().chunk(kBlocks, -1);
  const auto p_of = [&](const at::Tensor& block) {
    return chances_.is_logit() ? wide(block).exp() : wide(block);
  };
  std::vector<at::Tensor> masses;
  masses.reserve(blocks.size());
  for (const at::Tensor& block : blocks) masses.push_back(p_of(block).sum(-1, /*keepdim=*/true));
  at::Tensor points = shares * at::cat(masses, -1).sum(-1, /*keepdim=*/true);
  at::Tensor index;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const at::Tensor passed = count_up_to(p_of(blocks[i]).cumsum(-1), points);
    index = i == 0 ? passed : index + passed;
    points = points - masses[i];
  }
  return index.clamp_max(classes() - 1);
}

// By the inverse CDF: one uniform for each draw, in double so that rare classes keep their share.
at::Tensor Categorical::draw(at::IntArrayRef sample_shape,
                             const OptionalGenerator& generator) const {
  const c10::DimVector shape = with_last(batch_shape(), c10::multiply_integers(sample_shape));
  at::Tensor index =
      inverse_cdf(counter_rand_like(empty_noise(shape, widest_dtype(given(0))), generator));
  // On a device a NaN may not have been noticed yet, and an index out of bounds would end the
  // process.
  if (!index.is_cpu()) index = index.clamp_max(classes() - 1);
  return sample_shape.empty() ? index.squeeze(-1)
                              : index.movedim(-1, 0).reshape(draw_shape(sample_shape)).contiguous();
}

at::Tensor Categorical::pick(const at::Tensor& table, const at::Tensor& value) const {
  check_shape(value);
  if (validate_args())
    validate(name(), "value", value,
             {0, static_cast<double>(classes()), true, false, true,
              "be a whole number from 0 to the last class"});
  at::Tensor index = value.scalar_type() == at::kLong ? value : value.to(at::kLong);
  // On a device the check above may be deferred, and an index out of bounds would end the process.
  if (!index.is_cpu() && validate_args() && validating()) index = index.clamp(0, classes() - 1);
  if (index.sizes() == batch_shape())
    return rounded(table.gather(-1, index.unsqueeze(-1)).squeeze(-1));
  // The sample dimensions go last, so that the gradient needs no copy of the table for each sample.
  // [samples..., batch...] -> [batch..., samples].
  const c10::DimVector shape = broadcast(index.sizes(), batch_shape()).value();
  const auto sample_dims = std::ssize(shape) - std::ssize(batch_shape());
  const at::Tensor rows = index.expand(shape).unsqueeze(0).flatten(0, sample_dims).movedim(0, -1);
  const at::Tensor picked =
      table.expand(with_last(at::IntArrayRef(shape).slice(sample_dims), classes()))
          .gather(-1, rows);
  return rounded(picked.movedim(-1, 0).reshape(shape).contiguous());
}

// A change to class k weighs the derivative of its probability.
Distribution::Neighbours Categorical::neighbours(const at::Tensor& drawn, Flatten flatten) const {
  const at::Tensor table = flatten(chances_.normalised(), classes());
  const at::Tensor p = chances_.is_logit() ? table.detach().exp() : table.detach();
  const at::Tensor rest = at::rsub(p, 1).clamp_min(0);
  const at::Tensor variance = p * rest;
  const at::Tensor outcomes = counting(classes(), p).expand(p.sizes());
  const auto by_class = [](const at::Tensor& t) { return t.mT().flatten(-2); };
  return {by_class(variance.masked_fill(outcomes == flatten(drawn, {}).unsqueeze(-1), 0)),
          by_class(table.div(above_zero(chances_.is_logit() ? rest : variance))),
          by_class(outcomes)};
}

}  // namespace aleator
