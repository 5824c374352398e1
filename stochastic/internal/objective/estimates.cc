// What credit.h declares, in the arithmetic of the objective.
#include <ATen/ops/scalar_tensor.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/objective/leave_one_out.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator {

using namespace internal;

double Credit::scale() const { return product_of_sizes(mixed); }

at::Tensor total_cost(c10::ArrayRef<Credit> credits, c10::ArrayRef<Plate> plates) {
  at::Tensor total = at::scalar_tensor(0, at::kDouble);
  for (const Credit& credit : credits) {
    TORCH_CHECK(credit.cost.defined() && credit.cost.dim() == 0,
                "total_cost: each credit's cost must be one scalar for each sample");
    PlatedScalar cost(credit.cost);
    double scale = credit.scale();
    for (const Plate& plate : plates_of(credit.cost)) {
      if (std::ranges::count(plates, plate) > 0) continue;
      cost = cost.sum_over(plate);
      scale /= static_cast<double>(std::max<int64_t>(1, plate.size()));
    }
    total = total.add(cost.tensor(), scale);
  }
  return total;
}

Estimate::Estimate(OtherSamples others) {
  const auto is_several = [](const Plate& plate) { return plate.size() > 1; };
  TORCH_CHECK(!others.plates.empty() && std::ranges::all_of(others.plates, is_several),
              "OtherSamples: give plates of at least 2 indices to compare across");
  kind_ = std::move(others);
}

Estimate::Estimate(AdvantageRule rule) {
  TORCH_CHECK(rule.advantages != nullptr, rule.name,
              ": the rule has no function for its advantages");
  std::erase_if(rule.inputs, [](const auto& input) { return !input.second.defined(); });
  for (auto& [argument, t] : rule.inputs) {
    const TensorLock lock(t);
    check_readable(t, rule.name);
    TORCH_CHECK(t.numel() == 1, rule.name, ": ", argument,
                " must be one scalar for each sample, but has the shape ", t.sizes(),
                "; hide its dimensions as the draw's plates, with wrap()",
                plate_table({{argument, t}}));
    // A copy, since the caller may fill its buffer again.
    at::Tensor copy = cpu::clone(at_least_float(physical_of(t)));
    if (t.dim() > 0) copy = copy.reshape(plates_of(t).sizes());
    t = main_path(make_tracked(std::move(copy), plates_of(t), dependence_of(t)));
  }
  kind_ = std::make_shared<const AdvantageRule>(std::move(rule));
}

at::Tensor Estimate::operator()(c10::ArrayRef<Credit> credits) const {
  TORCH_CHECK(rule() == nullptr, rule()->name,
              ": it needs each step's own cost, which credits do not hold; give it to the Draw as "
              "its baseline, or use LeaveOneOut or Learned");
  if (const auto* guess = std::get_if<Guess>(&kind_)) return (*guess)(credits);
  if (others() == nullptr) return {};
  LeaveOneOutSum sum(*others());
  for (const Credit& credit : credits) sum.add(PlatedScalar::constant(credit.cost), credit.mixed);
  return std::move(sum).total().tensor();
}

}  // namespace aleator
