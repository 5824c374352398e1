#include "aleator/stochastic/internal/objective/leave_one_out.h"

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

at::Tensor added_up(const at::Tensor& t, const Plate& plate) {
  return PlatedScalar(t).sum_over(plate).tensor();
}

}  // namespace

bool LeaveOneOutSum::add_group() {
  if (has_group_) return *has_group_;
  const at::Tensor baseline = samples_->of_group ? samples_->of_group() : at::Tensor();
  if (baseline.defined()) total_.add(PlatedScalar::constant(baseline));
  return has_group_.emplace(baseline.defined());
}

void LeaveOneOutSum::add(const PlatedScalar& cost, c10::ArrayRef<Plate> mixed) {
  const auto& [choices, draw, required, is_named, of_group] = *samples_;
  if (std::ranges::count(mixed, choices[0]) > 0 && add_group()) return;
  const auto* plate = std::ranges::find_if(
      choices, [&](const Plate& choice) { return std::ranges::count(mixed, choice) == 0; });
  TORCH_CHECK(
      !is_named || plate != choices.end(), "surrogate: LeaveOneOut on the draw '", draw,
      "' would be biased, because a cost lacks the plate ", choices[0],
      " or mixes it; leave the plate on each cost, or reduce a floating-point one by max or "
      "log_mean_exp, in a cost of its own that only scales that; expand() a cost that has it only "
      "from its mask; give a term that no draw affects, such as weight decay, to add_loss");
  TORCH_CHECK(!required || plate != choices.end(), "sample '", draw,
              "': LeaveOneOut would be biased, because a cost mixes the samples of the plate ",
              choices[0], "; leave that plate on the cost, or use MovingAverage or NoBaseline");
  if (plate == choices.end()) return;
  if (members_.defined()) {
    const at::Tensor own = masked(cost.tensor(), members_);
    const at::Tensor others = (added_up(members_.to(own.options()), *plate) - 1).clamp_min(1);
    return total_.add(PlatedScalar((added_up(own, *plate) - own) / others),
                      product_of_sizes(mixed));
  }
  PlatedScalar others = cost.sum_over(*plate);
  others.add(cost, -1);
  total_.add(others, product_of_sizes(mixed) / static_cast<double>(plate->size() - 1));
}

}  // namespace aleator::internal
