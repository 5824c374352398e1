#include "aleator/stochastic/distributions/fisher_snedecor.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"

namespace aleator {

using namespace internal;

FisherSnedecor::FisherSnedecor(const Parameter& df1, const Parameter& df2)
    : PositiveFamily({this, "FisherSnedecor"},
                     {{"df1", df1, kPositive, 0, /*counts=*/true},
                      {"df2", df2, kPositive, 0, /*counts=*/true}},
                     kPositive) {}

at::Tensor FisherSnedecor::mean() const {
  const IgnoreJumps trusted;
  return per_element(
      only_where(given(1) > 2, given(1), 3, [](const at::Tensor& d) { return d / (d - 2); }, kInf));
}

at::Tensor FisherSnedecor::variance() const {
  const IgnoreJumps trusted;
  const auto formula = [&](const at::Tensor& d) {
    return 2 * (d / (d - 2)).square() * (given(0) + d - 2) / (given(0) * (d - 4));
  };
  return per_element(only_where(given(1) > 4, given(1), 5, formula, kInf));
}

at::Tensor FisherSnedecor::mode() const {
  return per_element((given(0) - 2).clamp_min(0) / given(0) * given(1) / (given(1) + 2));
}

at::Tensor FisherSnedecor::entropy() const {
  const at::Tensor a = wide(given(0)) / 2;
  const at::Tensor b = wide(given(1)) / 2;
  return per_batch((b / a).log() + log_beta(a, b) + (1 - a) * a.digamma() - (1 + b) * b.digamma() +
                   (a + b) * (a + b).digamma());
}

// sigmoid(logit) is Beta(a, b).
at::Tensor FisherSnedecor::log_density(const at::Tensor& /*x*/, const at::Tensor& log_x) const {
  const at::Tensor a = wide(given(0)) / 2;
  const at::Tensor b = wide(given(1)) / 2;
  const at::Tensor logit = wide(log_x) + (a / b).log();
  return a * at::log_sigmoid(logit) + b * at::log_sigmoid(-logit) - log_beta(a, b) - log_x;
}

at::Tensor FisherSnedecor::draw_latent(at::IntArrayRef sample_shape,
                                       const OptionalGenerator& generator) const {
  const c10::DimVector shape = draw_shape(sample_shape);
  const at::Tensor above = log_gamma_draw(spread(given(0) / 2, shape), generator);
  return above - log_gamma_draw(spread(given(1) / 2, shape), generator) +
         (given(1) / given(0)).log();
}

}  // namespace aleator
