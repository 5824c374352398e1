#include "aleator/stochastic/bound.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/range.h"
#include "aleator/wrapper/tracked/physical.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator::ext {
namespace {

// For each element, the scans of those before it and of those after it. Taking it out of the total
// instead would leave a trace of it.
template <class Scan>
std::pair<at::Tensor, at::Tensor> either_side(const at::Tensor& x, double nothing, Scan scan) {
  const auto before = [&](const at::Tensor& t) {
    return scan(
        at::cat({t.slice(0, 0, 1).new_full(t.slice(0, 0, 1).sizes(), nothing), t.slice(0, 0, -1)}));
  };
  return {before(x), before(x.flip(0)).flip(0)};
}

at::Tensor cost_without_each(const Bounds::InCost& cost, const Plate& plate) {
  const at::Tensor x = revealed(internal::wide(cost.exponents.detach()), plate, "LeaveOneOut");
  const auto [left, right] = either_side(x, -internal::kInf, [&](const at::Tensor& t) {
    return cost.is_max ? std::get<0>(t.cummax(0)) : t.logcumsumexp(0);
  });
  const auto with_their_mean = [&](const at::Tensor& others) {
    const auto [left_sum, right_sum] =
        either_side(x, 0, [](const at::Tensor& t) { return t.cumsum(0); });
    return others.logaddexp((left_sum + right_sum) / static_cast<double>(plate.size() - 1));
  };
  const at::Tensor total =
      cost.is_max ? left.maximum(right) : with_their_mean(left.logaddexp(right));
  return (wrap(total, plate).sum() * cost.factor + cost.intercept).nan_to_num(0, 0, 0);
}

}  // namespace

at::Tensor objective_of_others(c10::ArrayRef<Bounds::InCost> costs, const Plate& group,
                               const PlateSet& plates) {
  at::Tensor total;
  for (const Bounds::InCost& cost : costs) {
    const at::Tensor each = mean_except(cost_without_each(cost, group), plates);
    // Scores are summed over the plates that the cost lacks, and baselines are averaged.
    const PlateSet lacking = plates.without(plates_of(each));
    const at::Tensor term = each * (static_cast<double>(group.size()) / lacking.equal_weight());
    total = total.defined() ? total + term : term;
  }
  return total;
}

}  // namespace aleator::ext
