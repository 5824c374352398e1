#include "aleator/stochastic/internal/objective/steps.h"

#include <ATen/ops/constant_pad_nd.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

at::Tensor to_sequence(const at::Tensor& t, const std::optional<Plate>& time) {
  return time ? revealed(t, *time, "backward") : t.unsqueeze(0);
}

at::Tensor from_sequence(const at::Tensor& sequence, const std::optional<Plate>& time) {
  if (!time) return sequence.squeeze(0);
  const PlateSet all = plates_with(sequence, *time, "backward");
  return make_tracked(physical_of(sequence).movedim(-1, all.position(*time)).contiguous(), all, {});
}

at::Tensor step_costs(const at::Tensor& cost, const Plate& time) {
  at::Tensor sequence = to_sequence(cost, time);
  if (has_equal_weights(time)) return sequence;
  const at::Tensor weights = physical_of(time.weights()).detach().to(cost.device());
  return sequence.mul(make_tracked(weights, plates_of(time.weights()), {}));
}

at::Tensor importance_weighted(const at::Tensor& sums, const at::Tensor& log_ratios,
                               const at::Tensor& carry) {
  if (sums.size(0) == 0) return sums;
  const at::Tensor later =
      make_tracked(at::constant_pad_nd(physical_of(sums), {-1, 1}), plates_of(sums), {});
  const at::Tensor added = sums.sub(carry.defined() ? later.mul(carry) : later);
  return sums_to_go(added.mul(log_ratios.cumsum(0).exp()), carry);
}

}  // namespace aleator::internal
