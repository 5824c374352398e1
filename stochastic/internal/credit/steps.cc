#include "aleator/stochastic/internal/credit/steps.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/where.h>

#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

namespace aleator::internal {

at::Tensor to_sequence(const at::Tensor& t, const std::optional<Plate>& time) {
  return time ? revealed(t, *time, "backward") : t.unsqueeze(0);
}

at::Tensor from_sequence(const at::Tensor& sequence, const std::optional<Plate>& time) {
  if (!time) return sequence.squeeze(0);
  const PlateSet all = plates_with(sequence, *time, "backward");
  return Tracked::make(physical_of(sequence).movedim(-1, all.position(*time)).contiguous(), all,
                       {});
}

at::Tensor step_costs(const at::Tensor& cost, const Plate& time) {
  at::Tensor sequence = to_sequence(cost, time);
  if (has_equal_weights(time)) return sequence;
  const at::Tensor weights = physical_of(time.weights()).detach().to(cost.device());
  return sequence.mul(Tracked::make(weights, plates_of(time.weights()), {}));
}

at::Tensor sums_to_go(const at::Tensor& terms, const at::Tensor& carry) {
  PlateSet plates = plates_of(terms);
  plates.add(plates_of(carry), "backward");
  at::Tensor sums = spread(terms, plates);
  if (carry.defined()) {
    at::Tensor factors = spread(carry, plates).to(sums.scalar_type()).expand(sums.sizes());
    // Each round doubles the number of steps that a sum covers.
    for (int64_t reach = 1; reach < sums.size(-1); reach *= 2) {
      sums = sums.addcmul(factors, at::constant_pad_nd(sums, {-reach, reach}));
      factors = factors.mul(at::constant_pad_nd(factors, {-reach, reach}));
    }
  } else {
    sums = sums.flip(-1).cumsum(-1).flip(-1);
  }
  return plates.empty() ? sums : Tracked::make(std::move(sums), plates, {});
}

at::Tensor importance_weighted(const at::Tensor& sums, const at::Tensor& log_ratios,
                               const at::Tensor& carry) {
  if (sums.size(0) == 0) return sums;
  const at::Tensor later =
      Tracked::make(at::constant_pad_nd(physical_of(sums), {-1, 1}), plates_of(sums), {});
  const at::Tensor added = sums.sub(carry.defined() ? later.mul(carry) : later);
  return sums_to_go(added.mul(log_ratios.cumsum(0).exp()), carry);
}

at::Tensor masked(const at::Tensor& t, const at::Tensor& mask) {
  if (!mask.defined()) return t;
  // A plain number takes the mask's device.
  const bool follows = t.is_cpu() && plates_of(t).empty();
  return follows ? at::where(mask, t.to(mask.device()), 0) : at::where(mask.to(t.device()), t, 0);
}

}  // namespace aleator::internal
