#include "aleator/stochastic/surrogate.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "aleator/stochastic/credit_tree.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/stacking.h"

namespace aleator::internal {
namespace {

void accumulate(at::Tensor& total, const at::Tensor& term) {
  total = total.defined() ? total.add(term) : term;
}

at::Tensor score_of(const at::Tensor& log_prob, const std::vector<Plate>& mixed) {
  at::Tensor stacked = stacked_of(log_prob);
  PlateSet plates = plates_of(log_prob);
  for (const Plate& plate : mixed) {
    if (!plates.contains(plate)) continue;
    stacked = stacked.sum(plates.position(plate));
    plates = plates.without(plate);
  }
  return Tracked::make(stacked.sub(stacked.detach()), plates, {});
}

// The tensors along a credit tree.
class Sums {
 public:
  Sums(const std::vector<DrawRecord>& draws, const std::vector<CostRecord>& costs)
      : draws_(&draws),
        tree_(credit_tree(draws, costs)),
        costs_(tree_.size()),
        scores_(tree_.size()) {
    for (size_t i = 0; i < tree_.size(); ++i) {
      const Branch& branch = tree_[i];
      for (const size_t cost : branch.costs)
        accumulate(costs_[i], mean_except(costs[cost].value, branch.plates));
      if (i > 0 && draws[branch.draw].log_prob.defined())
        scores_[i] = score_of(draws[branch.draw].log_prob, branch.mixed);
    }
  }

  // Each cost, times exp(the scores of the draws that it depends on).
  std::vector<at::Tensor> terms() const {
    std::vector<at::Tensor> terms;
    std::vector<at::Tensor> along(tree_.size());
    for (size_t i = 0; i < tree_.size(); ++i) {
      along[i] = along[tree_[i].parent];
      if (scores_[i].defined()) accumulate(along[i], scores_[i]);
      if (costs_[i].defined())
        terms.push_back(along[i].defined() ? along[i].exp().mul(costs_[i]) : costs_[i]);
    }
    return terms;
  }

  // For each draw that wants them, the costs that depend on it.
  std::vector<std::vector<Credit>> credits() const {
    std::vector<std::vector<Credit>> credits(draws_->size());
    const bool differentiable = std::ranges::any_of(*draws_, &DrawRecord::differentiates_credits);
    const at::AutoGradMode grad_mode(differentiable && at::GradMode::is_enabled());
    std::vector<at::Tensor> beyond(tree_.size());
    for (size_t i = tree_.size() - 1; i > 0; --i) {
      const Branch& branch = tree_[i];
      at::Tensor total = std::move(beyond[i]);
      if (costs_[i].defined()) accumulate(total, differentiable ? costs_[i] : costs_[i].detach());
      if (branch.parent > 0) {
        // A credit's gradient also passes through the draws after it.
        const at::Tensor scored =
            differentiable && scores_[i].defined() ? scores_[i].exp().mul(total) : total;
        accumulate(beyond[branch.parent], mean_except(scored, tree_[branch.parent].plates));
      }
      const DrawRecord& draw = (*draws_)[branch.draw];
      if (!draw.wants_credits()) continue;
      const at::AutoGradMode own_mode(draw.differentiates_credits && at::GradMode::is_enabled());
      if (differentiable && !draw.differentiates_credits) total = total.detach();
      std::vector<Credit>& own = credits[branch.draw];
      auto credit = std::ranges::find(own, branch.mixed, &Credit::mixed);
      if (credit == own.end()) credit = own.insert(credit, {.mixed = branch.mixed});
      accumulate(credit->cost, mean_except(total, branch.own_plates));
    }
    return credits;
  }

 private:
  const std::vector<DrawRecord>* draws_;
  std::vector<Branch> tree_;
  // For each branch: its own costs, averaged down to its plates; and its draw's
  // log_prob - detach(log_prob). Either may be undefined.
  std::vector<at::Tensor> costs_;
  std::vector<at::Tensor> scores_;
};

at::Tensor add_up(std::vector<at::Tensor> terms) {
  for (at::Tensor& term : terms) term = stacked_of(mean_except(term, {}));
  if (terms.empty()) return at::zeros({});
  return terms.size() == 1 ? terms[0] : at::stack(terms).sum();
}

[[noreturn]] void report_non_finite(const std::vector<CostRecord>& costs) {
  for (const CostRecord& cost : costs) check_finite("surrogate", cost.name, cost.value);
  TORCH_CHECK(false, "surrogate: each cost is finite, but their total overflows, or a draw's ",
              "log-probability or weight is not finite; look at the draws' parameters");
}

}  // namespace

void check_finite(std::string_view operation, const std::string& name, const at::Tensor& cost) {
  TORCH_CHECK(always_in(stacked_of(cost), kFinite), operation, ": the cost '", name,
              "' is NaN or infinite for some sample; look at it with unwrap()");
}

// 1 - p(z; new) / p(z; old) has mean 0 for all parameters, so every derivative of it has too.
at::Tensor baseline_term(const DrawRecord& draw, const at::Tensor& baseline,
                         c10::ArrayRef<Credit> credits) {
  TORCH_CHECK(baseline.dim() == 0, "surrogate: the baseline of the draw '", draw.name,
              "' must be one scalar for each sample, but has the shape ", baseline.sizes());
  const at::Tensor& log_prob = draw.log_prob;
  at::Tensor term =
      log_prob.sub(log_prob.detach()).expm1().mul(baseline.detach().to(log_prob.options()).neg());
  if (!baseline.requires_grad()) return term;
  return term.add(gradient_only(baseline.sub(total_cost(credits, draw.plates)).square()));
}

at::Tensor build_surrogate(const std::vector<DrawRecord>& draws,
                           const std::vector<CostRecord>& costs) {
  const Sums sums(draws, costs);
  at::Tensor total = add_up(sums.terms());
  // Before the corrections, so that no estimator learns from it.
  if (!always_in(total, kFinite)) report_non_finite(costs);
  if (std::ranges::none_of(draws, &DrawRecord::wants_credits)) return total;

  const std::vector<std::vector<Credit>> credits = sums.credits();
  std::vector<at::Tensor> terms;
  for (size_t i = 0; i < draws.size(); ++i) {
    const DrawRecord& draw = draws[i];
    const at::Tensor baseline = draw.baseline ? draw.baseline(credits[i]) : at::Tensor();
    if (baseline.defined()) terms.push_back(baseline_term(draw, baseline, credits[i]));
    at::Tensor term = draw.correction ? draw.correction(credits[i]) : at::Tensor();
    if (!term.defined()) continue;
    TORCH_CHECK(term.dim() == 0, "surrogate: the correction of the draw '", draw.name,
                "' must be one scalar for each sample, but has the shape ", term.sizes());
    terms.push_back(std::move(term));
  }
  return terms.empty() ? total : total.add(add_up(std::move(terms)).to(total.options()));
}

}  // namespace aleator::internal
