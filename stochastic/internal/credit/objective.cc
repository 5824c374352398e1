#include "aleator/stochastic/internal/credit/objective.h"

#include <ATen/core/grad_mode.h>

#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/credit/leave_one_out.h"
#include "aleator/stochastic/internal/diagram.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"
#include "aleator/wrapper/tracked/reduce.h"

namespace aleator::internal {
namespace {

at::Tensor moved_to(at::Device device, const at::Tensor& t) {
  return t.device() == device ? t : t.to(device);
}

void check_scalar(const at::Tensor& t, const char* role, const DrawRecord& draw) {
  TORCH_CHECK(t.dim() == 0, "surrogate: the ", role, " of the draw '", draw.name,
              "' must be one scalar for each sample, but has the shape ", t.sizes());
}

// Shows the estimator its downstream costs.
void ask_estimator(c10::ArrayRef<Credit> credits, Objective::Terms& terms) {
  const DrawRecord& draw = terms.draw;
  if (const at::Tensor guess = draw.baseline ? draw.baseline(credits) : at::Tensor();
      guess.defined()) {
    const at::Tensor baseline = at_least_float(guess);
    check_scalar(baseline, "baseline", draw);
    terms.baseline = PlatedScalar::constant(baseline);
    if (baseline.requires_grad()) {
      const at::Tensor cost = total_cost(credits, {draw.plates.begin(), draw.plates.end()});
      terms.corrections.push_back(gradient_only(baseline.sub(cost).square()));
    }
  }
  if (at::Tensor term = draw.correction ? draw.correction(credits) : at::Tensor(); term.defined()) {
    check_scalar(term, "correction", draw);
    terms.corrections.push_back(at_least_float(term));
  }
}

}  // namespace

at::Tensor score_of(const at::Tensor& log_prob, c10::ArrayRef<Plate> mixed) {
  PlatedScalar sum(log_prob);
  for (const Plate& plate : mixed) {
    if (plates_of(log_prob).contains(plate)) sum = sum.sum_over(plate);
  }
  const at::Tensor total = sum.tensor();
  return Tracked::make(physical_of(total).sub(physical_of(total).detach()), plates_of(total), {});
}

void check_finite(std::string_view operation, const std::string& name, const at::Tensor& cost) {
  if (always_in(physical_of(cost), kFinite)) return;
  // One of those may name the cause.
  read_deferred_checks();
  TORCH_CHECK(false, operation, ": the cost '", name,
              "' is NaN or infinite for some sample; look at it with unwrap()");
}

Objective::Objective(const std::vector<DrawRecord>& draws, const std::vector<CostRecord>& costs,
                     std::optional<uint64_t> defers_since)
    : draws_(&draws), records_(&costs), defers_since_(defers_since), sums_(draws) {
  for (const DrawRecord& draw : draws) device_ = device_.is_cpu() ? draw.device : device_;
  for (const CostRecord& cost : costs) device_ = device_.is_cpu() ? cost.value.device() : device_;
  costs_.reserve(costs.size());
  for (const CostRecord& record : costs) {
    Cost& cost = costs_.emplace_back(moved_to(device_, record.value),
                                     sums_.add(record.dependence.sources()));
    const PlateSet& plates = sums_.plates(cost.draws);
    if (plates == plates_of(cost.value)) continue;
    record.dependence.check_plates(plates, "surrogate");
    for (const Plate& plate : plates) {
      TORCH_CHECK(plates_of(cost.value).relative(plate) == nullptr, "surrogate: the cost '",
                  record.name, "' depends on a draw that was scored on an earlier step of the ",
                  "beam search '", plate.name(),
                  "'; make that draw with StochasticBeamSearch or Pathwise too");
      // Weights need not add up to 1, so it matters that a cost meets those of its draws.
      if (plate.weights().defined() || plate.size() == 0)
        cost.value = aleator::expand(cost.value, plate);
    }
  }
}

const std::vector<at::Tensor>& Objective::scores() const {
  if (!scores_.empty()) return scores_;
  scores_.resize(sums_.sums().size());
  for (size_t i = 0; i < draws_->size(); ++i) {
    const at::Tensor& log_prob = (*draws_)[i].log_prob;
    if (!log_prob.defined()) continue;
    for (const auto& [id, mixed] : sums_.leaves(i))
      scores_[id] = moved_to(device_, score_of(log_prob, mixed));
  }
  for (size_t id = 0; const ScoreSums::Sum& sum : sums_.sums()) {
    const at::Tensor& older = scores_[sum.older];
    const at::Tensor& newer = scores_[sum.newer];
    if (sum.older != 0)
      scores_[id] = !older.defined() ? newer : newer.defined() ? older.add(newer) : older;
    ++id;
  }
  return scores_;
}

at::Tensor Objective::checked(const at::Tensor& total) const {
  const auto complaint = [&] {
    return c10::str(
        "surrogate: one of the costs [", summary_of(*records_),
        "] is NaN or infinite for some sample, or a draw's log-probability or weight is");
  };
  if (total.is_cpu() || !defers_since_ || !defer_check(total, kFinite, complaint))
    check_total(total);
  return defers_since_ ? unless_failed(total, *defers_since_) : total;
}

void Objective::check_total(const at::Tensor& total) const {
  if (always_in(total, kFinite)) return;
  for (const CostRecord& cost : *records_) check_finite("surrogate", cost.name, cost.value);
  TORCH_CHECK(false, "surrogate: each cost is finite, but their total overflows, or a draw's ",
              "log-probability or weight is not finite; look at the draws' parameters");
}

// For each leaf, the costs whose sums contain it, averaged down to the leaf's plates.
std::vector<PlatedScalar> Objective::downstream_costs(bool differentiable) const {
  const at::AutoGradMode grad_mode(differentiable);
  std::vector<PlatedScalar> totals(sums_.sums().size());
  for (const auto& [value, id] : costs_) {
    if (id == 0) continue;
    totals[id].add_mean(differentiable ? PlatedScalar(value) : PlatedScalar::constant(value),
                        sums_.plates(id));
  }
  for (ScoreSums::Id id = totals.size() - 1; id > 0; --id) {
    const ScoreSums::Sum& sum = sums_.sums()[id];
    if (sum.older == 0) continue;
    PlatedScalar total = std::exchange(totals[id], {});
    totals[sum.newer].add_mean(total, sums_.plates(sum.newer));
    // A downstream cost's gradient also passes through the draws on the way to it.
    if (differentiable && scores()[sum.newer].defined()) {
      total = PlatedScalar(scores()[sum.newer].exp().mul(total.tensor()));
    }
    totals[sum.older].add_mean(total, sums_.plates(sum.older));
  }
  return totals;
}

void Objective::assign_credit(c10::function_ref<void(const Terms&)> visit) const {
  const bool differentiable = at::GradMode::is_enabled() &&
                              std::ranges::any_of(*draws_, &DrawRecord::differentiates_credits);
  std::vector<PlatedScalar> totals = downstream_costs(differentiable);
  std::vector<Credit> credits;
  for (size_t i = 0; i < draws_->size(); ++i) {
    Terms terms{(*draws_)[i], sums_.leaves(i)};
    const DrawRecord& draw = terms.draw;
    const auto* others = draw.correction ? nullptr : draw.baseline.target<LeaveOneOutEstimate>();
    credits.clear();
    for (const auto& [id, mixed] : terms.leaves) {
      PlatedScalar& total = totals[id];
      const at::Tensor with_gradient =
          total.field() != nullptr ? at::Tensor() : moved_to(draw.device, total.tensor());
      if (with_gradient.defined()) total = PlatedScalar::constant(with_gradient);
      if (others != nullptr) {
        others->add(total, mixed, terms.baseline);
      } else if (draw.wants_credits()) {
        const bool attached = differentiable && draw.differentiates_credits;
        credits.push_back({attached ? with_gradient : total.tensor(), mixed});
      }
      terms.downstream.push_back(std::move(total));
    }
    if (others == nullptr) ask_estimator(credits, terms);
    visit(terms);
  }
}

}  // namespace aleator::internal
