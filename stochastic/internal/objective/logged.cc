#include "aleator/stochastic/internal/objective/logged.h"

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

Log::Log(const Objective& objective) {
  for (const DrawRecord& draw : objective.draws()) {
    if (!draw.given) continue;
    for (const Plate& plate : draw.plates) {
      if (!has_equal_weights(plate) && !is_of_samples(plate) && !plate.ordered() &&
          std::ranges::count(shaping_, plate) == 0)
        shaping_.push_back(plate);
    }
  }
}

void Log::add(const std::string& name, const PlatedScalar& value) {
  PlatedScalar plain = value;
  for (const Plate& plate : shaping_) {
    if (!plates_of(plain.tensor()).contains(plate)) continue;
    const at::Tensor weights = without_dependence(weights_of(plate)).detach();
    const at::Tensor counts = weights.ne(0);
    const at::Tensor count = PlatedScalar(counts.to(weights.options())).sum_over(plate).tensor();
    const at::Tensor shares = weights.mul(count).reciprocal().where(counts, 0);
    plain = PlatedScalar(plain.tensor().mul(shares.to(plain.tensor().options())));
  }
  totals_[name].add_mean(plain, {});
}

Logged Log::result() const {
  Logged all;
  for (const auto& [name, total] : totals_) all[name] = total.physical().clone();
  return all;
}

Logged logged_costs(const Objective& objective) {
  Log log(objective);
  for (size_t i = 0; const CostRecord& cost : objective.cost_records())
    log.add(cost.name, PlatedScalar::constant(objective.costs()[i++].value));
  for (const LossRecord& loss : objective.losses())
    log.add(loss.name, PlatedScalar::constant(loss.value));
  return log.result();
}

}  // namespace aleator::internal
