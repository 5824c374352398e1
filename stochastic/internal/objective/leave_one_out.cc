#include "aleator/stochastic/internal/objective/leave_one_out.h"

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

at::Tensor added_up(const at::Tensor& t, const Plate& plate) {
  return PlatedScalar(t).sum_over(plate).tensor();
}

}  // namespace

void add_leave_one_out(const OtherSamples& samples, const PlatedScalar& cost,
                       c10::ArrayRef<Plate> mixed, PlatedScalar& total, const at::Tensor& members) {
  const auto& [choices, draw, required, is_named] = samples;
  const auto* plate = std::ranges::find_if(
      samples.plates, [&](const Plate& choice) { return std::ranges::count(mixed, choice) == 0; });
  TORCH_CHECK(!is_named || plate != choices.end(), "surrogate: LeaveOneOut on the draw '", draw,
              "' would be biased, because a cost lacks the plate ", choices[0],
              " or mixes it; leave the plate on each cost, expand() a cost that has it only from "
              "its mask, ",
              "and add a term that no draw affects, such as weight decay, to surrogate() yourself");
  TORCH_CHECK(!required || plate != choices.end(), "sample '", draw,
              "': LeaveOneOut would be biased, because a cost mixes the samples of the plate ",
              choices[0], "; leave that plate on the cost, or use MovingAverage or NoBaseline");
  if (plate == choices.end()) return;
  if (members.defined()) {
    const at::Tensor own = masked(cost.tensor(), members);
    const at::Tensor others = (added_up(members.to(own.options()), *plate) - 1).clamp_min(1);
    return total.add(PlatedScalar((added_up(own, *plate) - own) / others), product_of_sizes(mixed));
  }
  PlatedScalar others = cost.sum_over(*plate);
  others.add(cost, -1);
  total.add(others, product_of_sizes(mixed) / static_cast<double>(plate->size() - 1));
}

}  // namespace aleator::internal
