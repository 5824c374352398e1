#include "aleator/stochastic/distributions/bernoulli.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/where.h>

#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

Bernoulli::Bernoulli(const Parameter& chance, ChanceForm form)
    : Family({this, "Bernoulli"}, {chance_argument(chance, form)},
             {0, 1, true, true, true, "be 0 or 1"}),
      chance_(derived(0), form) {}

at::Tensor Bernoulli::log_prob(const at::Tensor& value) const {
  const at::Tensor ones = checked(value);
  // The general form below is linear in the value, which an unchecked or a differentiated one
  // needs.
  if (chance_.is_logit() && validating() && validate_args() && !is_variable(ones)) {
    return result_for(value, log_prob_of_bits(ones));
  }
  // One fused operator, which is wrong at infinite logits.
  if (chance_.is_logit() && ones.sizes() == batch_shape() && ones.dtype() == given(0).dtype() &&
      on_host_in(given(0), kFinite)) {
    return result_for(
        value, -at::binary_cross_entropy_with_logits(given(0), ones, {}, {}, at::Reduction::None));
  }
  return result_for(value,
                    weigh(ones, chance_.log_p()) + weigh(at::rsub(ones, 1), chance_.log_q()));
}

at::Tensor Bernoulli::log_prob_of_bits(const at::Tensor& ones) const {
  return at::log_sigmoid(given(0) * at::rsub(ones, -1, -2));
}

Distribution::ScoredDraw Bernoulli::scored_draw(at::IntArrayRef sample_shape,
                                                const OptionalGenerator& generator,
                                                bool differentiable) const {
  ScoredDraw drawn = Family::scored_draw(sample_shape, generator, differentiable);
  if (is_subclass()) return drawn;
  drawn.log_prob = [this, value = drawn.value] {
    return result_for(value, chance_.is_logit() ? log_prob_of_bits(value.to(working_dtype()))
                                                : at::where(value.to(at::kBool), chance_.log_p(),
                                                            chance_.log_q()));
  };
  return drawn;
}

at::Tensor Bernoulli::prob(const at::Tensor& value) const {
  const at::Tensor ones = checked(value);
  return result_for(value, ones * chance_.p() + at::rsub(ones, 1) * chance_.q());
}

at::Tensor Bernoulli::variance() const { return rounded(chance_.p() * chance_.q()); }

at::Tensor Bernoulli::mode() const { return rounded(given(0) > (chance_.is_logit() ? 0 : 0.5)); }

at::Tensor Bernoulli::entropy() const {
  return rounded(-(weigh(chance_.p(), chance_.log_p()) + weigh(chance_.q(), chance_.log_q())));
}

at::Tensor Bernoulli::enumerate_support() const {
  return over_batch(at::arange(2, given(0).options().dtype(dtype())));
}

// Draws the rarer outcome, whose chance lies near 0, where a float is precise. Never from a float's
// uniform, whose 24 bits would draw every rare outcome 6 times in 100 million.
at::Tensor Bernoulli::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  const c10::DimVector shape = draw_shape(sample_shape);
  const at::Tensor noise = counter_rand_like(empty_noise(shape, widest_dtype(given(0))), generator);
  if (ByInversion::is_on()) return rounded(noise < chance_.widened().p());
  const at::Tensor rarer =
      chance_.is_logit() ? given(0).abs().neg_().sigmoid_() : chance_.p().minimum(chance_.q());
  return rounded((noise < rarer).logical_xor_(given(0) > (chance_.is_logit() ? 0 : 0.5)));
}

Distribution::Neighbours Bernoulli::neighbours(const at::Tensor& drawn, Flatten flatten) const {
  const auto [variance, logit] = variance_and_logit(chance_.with(flatten(given(0), {})));
  const at::Tensor bit = flatten(drawn, {});
  const at::Tensor other = at::rsub(bit, 1);
  return {variance, logit.mul(other - bit), other};
}

}  // namespace aleator
