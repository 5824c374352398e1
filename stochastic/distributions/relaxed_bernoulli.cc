#include "aleator/stochastic/distributions/relaxed_bernoulli.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

RelaxedBernoulli::RelaxedBernoulli(const Parameter& temperature, const Parameter& chance,
                                   ChanceForm form)
    : LatentFamily({this, "RelaxedBernoulli"},
                   {chance_argument(chance, form), {"temperature", temperature, kPositive}}, kUnit),
      chance_(derived(0), form) {}

at::Tensor RelaxedBernoulli::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = wide(checked(value));
  require("value", "lie in (0, 1), unless the logit is infinite",
          [&] { return ((x > 0) & (x < 1)) | chance_.logit().isinf(); });
  return result_for(value, log_prob_at(log_of(x) - log_of_complement(x)));
}

at::Tensor RelaxedBernoulli::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const at::Tensor logit = chance_.widened().logit();
  const auto inside = [&](const at::Tensor& y) { return (given(1) * y.logit() - logit).sigmoid(); };
  return result_for(value, only_where((x > 0) & (x < 1), x, 0.5, inside,
                                      (x > 0) | ((x == 0) & (logit == -kInf))));
}

at::Tensor RelaxedBernoulli::log_tail(const at::Tensor& value, Tail tail) const {
  const at::Tensor x = wide(checked(value, kAnyNumber));
  const at::Tensor logit = chance_.widened().logit();
  const auto inside = [&](const at::Tensor& y) {
    const at::Tensor z = wide(given(1)) * y.logit() - logit;
    return at::log_sigmoid(tail == Tail::kLower ? z : -z);
  };
  return tail_for(value, tail, (x > 0) & (x < 1), x, 0.5, inside,
                  (x > 0) | ((x == 0) & (logit == -kInf)));
}

at::Tensor RelaxedBernoulli::icdf(const at::Tensor& value) const {
  return result_for(value, tempered(wide(checked(value, kUnit)).logit()).sigmoid());
}

at::Tensor RelaxedBernoulli::tempered(const at::Tensor& noise) const {
  const at::Tensor logit = chance_.widened().logit();
  return only_where(
      logit.isfinite(), logit, 0, [&](const at::Tensor& y) { return (y + noise) / given(1); },
      logit.detach());
}

at::Tensor RelaxedBernoulli::draw_latent(at::IntArrayRef sample_shape,
                                         const OptionalGenerator& generator) const {
  return tempered(uniform(sample_shape, generator).logit());
}

at::Tensor RelaxedBernoulli::value_at(const at::Tensor& latent) const {
  const at::Tensor value = rounded(latent.sigmoid());
  return at::where(latent.isinf(), value, moved_into(value, kOpenUnit));
}

at::Tensor RelaxedBernoulli::log_prob_at(const at::Tensor& latent) const {
  const at::Tensor logit = chance_.widened().logit();
  const at::Tensor usual = logit.isfinite() & latent.isfinite();
  const auto logistic = [](const at::Tensor& z) {
    return at::log_sigmoid(z) + at::log_sigmoid(-z);
  };
  const auto formula = [&](const at::Tensor& y) {
    return wide(given(1)).log() + logistic(given(1) * y - logit.where(usual, 0)) - logistic(y);
  };
  return only_where(usual, latent, 0, formula, 0).masked_fill(~usual & (latent != logit), -kInf);
}

}  // namespace aleator
