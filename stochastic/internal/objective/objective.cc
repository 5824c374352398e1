#include "aleator/stochastic/internal/objective/objective.h"

#include <ATen/core/grad_mode.h>

#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/internal/objective/steps.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"
#include "aleator/stochastic/internal/record/recorder.h"
#include "aleator/stochastic/internal/record/summary.h"
#include "aleator/wrapper/tracked/reduce.h"

namespace aleator::internal {
namespace {

at::Tensor moved_to(at::Device device, const at::Tensor& t) {
  return t.device() == device ? t : t.to(device);
}

}  // namespace

at::Tensor summed_over(const at::Tensor& t, c10::ArrayRef<Plate> plates) {
  PlatedScalar sum(t);
  for (const Plate& plate : plates) {
    if (plates_of(t).contains(plate)) sum = sum.sum_over(plate);
  }
  return sum.tensor();
}

at::Tensor score_of(const at::Tensor& log_prob) {
  const at::Tensor& physical = physical_of(log_prob);
  return make_tracked(physical.sub(physical.detach()), plates_of(log_prob), {});
}

Objective::Objective(const Record& graph, int64_t max_elements,
                     std::optional<uint64_t> defers_since)
    : draws_(&graph.draws),
      records_(&graph.costs),
      losses_(&graph.losses),
      anchors_(&graph.anchors),
      defers_since_(defers_since),
      sums_(graph.draws) {
  const std::vector<DrawRecord>& draws = graph.draws;
  const std::vector<CostRecord>& costs = graph.costs;
  for (const DrawRecord& draw : draws) device_ = device_.is_cpu() ? draw.device : device_;
  for (const CostRecord& cost : costs) device_ = device_.is_cpu() ? cost.value.device() : device_;
  const auto is_marginalized = [](const CostRecord& cost) {
    return std::ranges::any_of(plates_of(cost.value), &is_summed_out);
  };
  if (std::ranges::any_of(costs, is_marginalized) ||
      std::ranges::any_of(draws, &DrawRecord::is_inner)) {
    expectation_ = std::make_unique<Expectation>(draws, costs, max_elements);
  }
  costs_.reserve(costs.size());
  for (const CostRecord& record : costs) {
    const at::Tensor value = expectation_ ? expectation_->of_cost(costs_.size()) : record.value;
    Cost& cost =
        costs_.emplace_back(moved_to(device_, value), sums_.add(record.dependence.sources()));
    const PlateSet& plates = sums_.plates(cost.draws);
    if (plates == plates_of(cost.value)) continue;
    check_plates(record.dependence, plates, "surrogate");
    for (const Plate& plate : plates) {
      TORCH_CHECK(plates_of(cost.value).relative(plate) == nullptr, "surrogate: the cost '",
                  record.name, "' depends on a draw that was scored on an earlier step of the ",
                  "beam search '", plate.name(),
                  "'; make that draw with StochasticBeamSearch or Pathwise too");
      // Weights need not add up to 1, so it matters that a cost meets those of its draws.
      if (is_weighted(plate) || plate.size() == 0) cost.value = aleator::expand(cost.value, plate);
    }
  }
  if (std::ranges::none_of(draws, &DrawRecord::weighs_costs)) return;
  ratios_ = add_up([](const DrawRecord& draw) {
    return draw.weighs_costs() ? draw.given->log_ratio : at::Tensor();
  });
  for (at::Tensor& ratio : ratios_) ratio = ratio.defined() ? ratio.exp() : ratio;
  unweighted_ = costs_;
  for (auto& [value, id] : costs_) value = ratios_[id].defined() ? value.mul(ratios_[id]) : value;
}

std::vector<at::Tensor> Objective::add_up(
    c10::function_ref<at::Tensor(const DrawRecord&)> term_of) const {
  std::vector<at::Tensor> values(sums_.sums().size());
  for (size_t i = 0; i < draws_->size(); ++i) {
    const DrawRecord& draw = (*draws_)[i];
    const at::Tensor term = sums_.leaves(i).empty() ? at::Tensor() : term_of(draw);
    if (!term.defined()) continue;
    for (const auto& [id, mixed, spans_time] : sums_.leaves(i)) {
      at::Tensor sum = summed_over(term, mixed);
      if (spans_time) {
        sum = summed_over(sum, *draw.time);
      } else if (draw.time) {
        sum = from_sequence(to_sequence(sum, draw.time).cumsum(0), draw.time);
      }
      values[id] = moved_to(device_, sum);
    }
  }
  for (size_t id = 0; const ScoreSums::Sum& sum : sums_.sums()) {
    const at::Tensor& older = values[sum.older];
    const at::Tensor& newer = values[sum.newer];
    if (sum.older != 0)
      values[id] = !older.defined() ? newer : newer.defined() ? older.add(newer) : older;
    ++id;
  }
  return values;
}

const std::vector<at::Tensor>& Objective::scores() const {
  if (!scores_.empty()) return scores_;
  return scores_ = add_up([](const DrawRecord& draw) {
           return draw.log_prob().defined() && !draw.is_reshaped() ? score_of(draw.log_prob())
                                                                   : at::Tensor();
         });
}

void Objective::require(const at::Tensor& t, const Range& range,
                        c10::function_ref<std::string()> complaint) const {
  if (!t.is_cpu() && defers_since_ && defer_check(t, range, complaint)) return;
  const DeferrableCheck check(t, complaint);
  TORCH_CHECK(always_in(t, range), complaint());
}

at::Tensor Objective::checked(const at::Tensor& total) const {
  const auto complaint = [&] {
    return c10::str(
        "surrogate: one of the costs [", summary_of(*records_),
        "] is NaN or infinite for some sample, or a draw's log-probability or weight is");
  };
  if (total.is_cpu() || !defers_since_ || !defer_check(total, kFinite, complaint)) {
    const DeferrableCheck check(total, complaint);
    check_total(total);
  }
  return defers_since_ ? unless_failed(total, *defers_since_) : total;
}

bool Objective::has_unread_checks() const {
  return defers_since_ && has_deferred_since(*defers_since_);
}

void Objective::withhold_if_failed(c10::ArrayRef<at::Tensor> roots, const at::Tensor& total) const {
  if (!has_unread_checks()) return;
  if (!withhold_gradients_unless_finite(total, roots)) read_deferred_checks();
}

void Objective::check_total(const at::Tensor& total) const {
  if (always_in(total, kFinite)) return;
  for (const CostRecord& cost : *records_) check_finite("surrogate", cost.name, cost.value);
  for (const LossRecord& loss : *losses_) {
    TORCH_CHECK(
        always_in(loss.value, kFinite), "surrogate: the loss '", loss.name,
        "' is NaN or infinite for some sample; look at it with unwrap(); add padding under a mask");
  }
  TORCH_CHECK(false, "surrogate: each cost is finite, but their total overflows, or a draw's ",
              "log-probability or weight is not finite; look at the draws' parameters");
}

std::vector<PlatedScalar> Objective::downstream_costs() const {
  const bool differentiable =
      at::GradMode::is_enabled() && std::ranges::any_of(*draws_, [](const DrawRecord& draw) {
        return draw.made.differentiates_credits;
      });
  const at::AutoGradMode grad_mode(differentiable);
  std::vector<PlatedScalar> totals(sums_.sums().size());
  const auto weighted = [&](const PlatedScalar& total, ScoreSums::Id other) {
    return PlatedScalar(total.tensor().mul(ratios_[other]));
  };
  const auto weighs = [&](ScoreSums::Id id) { return !ratios_.empty() && ratios_[id].defined(); };
  for (const auto& [value, id] : ratios_.empty() ? costs_ : unweighted_) {
    if (id == 0) continue;
    totals[id].add_mean(differentiable ? PlatedScalar(value) : PlatedScalar::constant(value),
                        sums_.plates(id));
  }
  for (ScoreSums::Id id = totals.size() - 1; id > 0; --id) {
    const ScoreSums::Sum& sum = sums_.sums()[id];
    if (sum.older == 0) continue;
    PlatedScalar total = std::exchange(totals[id], {});
    if (weighs(sum.older)) {
      totals[sum.newer].add_mean(weighted(total, sum.older), sums_.plates(sum.newer));
    } else {
      totals[sum.newer].add_mean(total, sums_.plates(sum.newer));
    }
    if (weighs(sum.newer)) total = weighted(total, sum.newer);
    // A downstream cost's gradient also passes through the draws on the way to it.
    if (differentiable && scores()[sum.newer].defined()) {
      total = PlatedScalar(scores()[sum.newer].exp().mul(total.tensor()));
    }
    totals[sum.older].add_mean(total, sums_.plates(sum.older));
  }
  return totals;
}

}  // namespace aleator::internal
