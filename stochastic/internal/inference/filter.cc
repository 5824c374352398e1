#include "aleator/stochastic/internal/inference/filter.h"

#include <ATen/core/grad_mode.h>

namespace aleator::internal {

Evidence Filter::evidence(const Record& record, const Plate& wanted, const Query& query) {
  try {
    if (past_.has_gradients != at::GradMode::is_enabled()) past_ = {};
    if (!catch_up(record, wanted, query.operation)) catch_up(record, wanted, query.operation);
    if (past_.variables.size() > 2 * window_ + kept_.size() + 2) sum_out_older(wanted, query);
  } catch (...) {
    past_ = {};
    throw;
  }
  return {record, past_.factors, past_.dependence, past_.joined, query};
}

void Filter::keep(const Plate& variable) {
  if (!past_.gone.contains(variable.id())) return;
  kept_.insert(variable.id());
  window_ *= 2;
  past_ = {};
}

bool Filter::catch_up(const Record& record, const Plate& wanted, std::string_view operation) {
  std::vector<Plate> plates = {wanted};
  for (const DrawRecord& draw : c10::ArrayRef(record.draws).slice(past_.draws)) {
    if (draw.is_marginalized()) plates.push_back(draw.plates[draw.plates.size() - 1]);
  }
  const c10::ArrayRef<Observation> observations =
      c10::ArrayRef(record.observations).slice(past_.observations);
  const size_t first = past_.factors.size();
  for (const Plate& plate : with_ancestors(observations, plates, operation, past_.known)) {
    past_.variables.push_back(plate);
    past_.factors.push_back(Factor::of_plate(plate, Semiring::kLogSum));
    past_.dependence.add(conditional_of(plate)->dependence);
  }
  for (const Observation& seen : observations) {
    past_.factors.push_back(Factor::of(seen.log_weight));
    past_.dependence.add(seen.dependence);
  }
  past_.draws = record.draws.size();
  past_.observations = record.observations.size();
  past_.has_gradients = at::GradMode::is_enabled();

  std::vector<Plate> used = {wanted};
  for (const Factor& factor : c10::ArrayRef(past_.factors).slice(first))
    std::ranges::copy(factor.plates, std::back_inserter(used));
  std::erase_if(used, [&](const Plate& plate) { return !past_.gone.contains(plate.id()); });
  if (used.empty()) return true;
  for (const Plate& plate : used) kept_.insert(plate.id());
  keep(used[0]);
  return false;
}

void Filter::sum_out_older(const Plate& wanted, Query query) {
  std::vector<Plate>& variables = past_.variables;
  PlateSet newest;
  newest.add(wanted, query.operation);
  for (const Plate& plate : c10::ArrayRef(variables).slice(variables.size() - window_))
    newest.add(plate, query.operation);
  // Their neighbours stay too, or summing out a variable above them all would join them in one
  // table.
  query.kept = newest;
  for (const Factor& factor : past_.factors) {
    const PlateSet own = factor.variables();
    if (own.without(newest) != own) query.kept.add(own, query.operation);
  }
  PlateSet data;
  for (const Plate& plate : variables) {
    if (kept_.contains(plate.id())) query.kept.add(plate, query.operation);
    if (query.kept.contains(plate)) data.add(query.data_context(plate), query.operation);
  }
  // A variable that the data share can go only after those of each datum.
  std::erase_if(variables, [&](const Plate& plate) {
    if (!query.data_context(plate).includes(data)) query.kept.add(plate, query.operation);
    return !query.kept.contains(plate) && past_.gone.insert(plate.id()).second;
  });

  Elimination done = eliminate(std::exchange(past_.factors, {}), query);
  past_.joined.add(done.joined, query.operation);
  for (Factor& factor : done.rest) {
    const auto alike = std::ranges::find_if(past_.factors, [&](const Factor& other) {
      return !factor.target && !other.target && other.plates == factor.plates;
    });
    if (alike == past_.factors.end()) {
      past_.factors.push_back(std::move(factor));
    } else {
      *alike = multiply(*alike, factor, Semiring::kLogSum);
    }
  }
}

}  // namespace aleator::internal
