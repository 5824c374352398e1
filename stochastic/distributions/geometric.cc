#include "aleator/stochastic/distributions/geometric.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/tails.h"

namespace aleator {

using namespace internal;

Geometric::Geometric(const Parameter& chance, ChanceForm form)
    : Family({this, "Geometric"}, {chance_argument(chance, form)}, kCount),
      chance_(derived(0), form) {
  const double never = chance_.is_logit() ? -kInf : 0;
  require_of_parameters(chance_.is_logit() ? "logits" : "probs", "give success a chance above 0",
                        [&] { return given(0) > never; });
}

at::Tensor Geometric::log_prob(const at::Tensor& value) const {
  return result_for(value, weigh(checked(value), chance_.log_q()) + chance_.log_p());
}

at::Tensor Geometric::mean() const { return rounded(chance_.q() / chance_.p()); }

at::Tensor Geometric::variance() const { return rounded(chance_.q() / chance_.p() / chance_.p()); }

at::Tensor Geometric::entropy() const {
  const BinaryProbability chance = chance_.widened();
  return rounded(-weigh(chance.q(), chance.log_q()) / chance.p() - chance.log_p());
}

at::Tensor Geometric::cdf(const at::Tensor& point) const {
  const at::Tensor value = stepped(point);
  const IgnoreJumps trusted;
  const at::Tensor trials = (checked(value, kAnyNumber).detach().floor() + 1).clamp_min(0);
  return result_for(value, -weigh(moved_into(trials, kNotNegative), chance_.log_q()).expm1());
}

at::Tensor Geometric::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor k = wide(checked(value, kAnyNumber)).detach().floor();
  const auto inside = [&](const at::Tensor& y) {
    return tail_of_hazard(-weigh(y + 1, chance_.widened().log_q()), tail);
  };
  return tail_for(value, tail, (k >= 0) & (k < kInf), k, 0, inside, k > 0);
}

at::Tensor Geometric::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  return moved_into(
      rounded((uniform(sample_shape, generator).log() / chance_.widened().log_q()).abs().floor()),
      kCount);
}

Distribution::Neighbours Geometric::neighbours(const at::Tensor& drawn, Flatten flatten) const {
  const BinaryProbability chance = chance_.with(flatten(given(0), {}));
  const at::Tensor next = flatten(drawn, {}) + 1;
  return {chance.with(chance.given().detach()).q() * next, -variance_and_logit(chance).second,
          next};
}

}  // namespace aleator
