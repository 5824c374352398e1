#include "aleator/stochastic/estimators/internal/antithetic.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "aleator/stochastic/finite_support.h"

namespace aleator::internal {

Draw draw_pairs(const Site& site, std::string_view estimator, int64_t pairs,
                c10::function_ref<at::Tensor(const Pairs&)> coefficient) {
  const FiniteSupport coins(site, estimator, FiniteSupport::Need::kBinary);
  const auto count = static_cast<double>(pairs);
  site.check_size(2 * count);
  const at::Tensor logits = coins.log_p().select(1, 1) - coins.log_p().select(1, 0);
  Pairs drawn{.noise = site.uniform({pairs, coins.variables()}), .logits = logits.detach()};
  drawn.first = (drawn.noise >= drawn.logits.neg().sigmoid()).to(at::kLong);
  drawn.second = (drawn.noise < drawn.logits.sigmoid()).to(at::kLong);
  const at::Tensor tilt = (coefficient(drawn) * gradient_only(logits)).sum(-1);
  return {.value = site.weighted(coins.values(at::cat({drawn.first, drawn.second})),
                                 (at::cat({tilt, -tilt}) + 0.5) / count),
          .first_order_only = true};
}

}  // namespace aleator::internal
