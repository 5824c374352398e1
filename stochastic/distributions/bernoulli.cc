#include "aleator/stochastic/distributions/bernoulli.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>

#include "aleator/stochastic/distributions/numerics.h"

namespace aleator {

using namespace internal;

Bernoulli::Bernoulli(const Parameter& chance, Given form)
    : Family("Bernoulli", {Chance::argument(chance, form)}, {0, 1, true, true, true, "be 0 or 1"}),
      chance_(given(0), form) {}

at::Tensor Bernoulli::log_prob(const at::Tensor& value) const {
  const at::Tensor ones = checked(value);
  // One fused operator, which is wrong at infinite logits.
  if (chance_.is_logit() && always_in(given(0), kFinite)) {
    const c10::DimVector shape = broadcast(ones.sizes(), batch_shape()).value();
    const auto fit = [&](const at::Tensor& t) {
      return t.sizes() == at::IntArrayRef(shape) && t.dtype() == ones.dtype()
                 ? t
                 : t.to(ones.dtype()).expand(shape);
    };
    return result_for(value, -at::binary_cross_entropy_with_logits(fit(given(0)), fit(ones), {}, {},
                                                                   at::Reduction::None));
  }
  return result_for(value,
                    weigh(ones, chance_.log_p()) + weigh(at::rsub(ones, 1), chance_.log_q()));
}

at::Tensor Bernoulli::prob(const at::Tensor& value) const {
  const at::Tensor ones = checked(value);
  return result_for(value, ones * chance_.p() + at::rsub(ones, 1) * chance_.q());
}

at::Tensor Bernoulli::mean() const { return probs(); }

at::Tensor Bernoulli::variance() const { return rounded(chance_.p() * chance_.q()); }

at::Tensor Bernoulli::mode() const { return rounded(given(0) > (chance_.is_logit() ? 0 : 0.5)); }

at::Tensor Bernoulli::entropy() const {
  return rounded(-(weigh(chance_.p(), chance_.log_p()) + weigh(chance_.q(), chance_.log_q())));
}

at::Tensor Bernoulli::enumerate_support() const {
  return over_batch(at::arange(2, given(0).options().dtype(dtype())));
}

// In double, because a float's 24 bits would draw every rare outcome 6 times in 100 million.
at::Tensor Bernoulli::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  const at::Tensor noise =
      empty_noise(draw_shape(sample_shape), widest_dtype(given(0))).uniform_(0, 1, generator);
  return rounded(noise < chance_.widened().p());
}

}  // namespace aleator
