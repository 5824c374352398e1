#include "aleator/stochastic/internal/credit/assignment.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include "aleator/stochastic/internal/credit/leave_one_out.h"
#include "aleator/stochastic/internal/credit/rollouts.h"
#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/wrapper/tracked/internal/tensor/lanes.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

namespace aleator::internal {
namespace {

void check_scalar(const at::Tensor& t, const char* role, const DrawRecord& draw) {
  TORCH_CHECK(t.dim() == 0, "surrogate: the ", role, " of the draw '", draw.name,
              "' must be one scalar for each sample, but has the shape ", t.sizes());
}

// Shows the estimator its downstream costs.
void ask_estimator(c10::ArrayRef<Credit> credits, Terms& terms) {
  const DrawRecord& draw = terms.draw;
  if (const at::Tensor guess = draw.baseline ? draw.baseline(credits) : at::Tensor();
      guess.defined()) {
    check_scalar(guess, "baseline", draw);
    const at::Tensor baseline = masked(at_least_float(main_path(guess)), draw.mask);
    terms.baseline = PlatedScalar::constant(baseline);
    if (baseline.requires_grad()) {
      const at::Tensor cost = total_cost(credits, {draw.plates.begin(), draw.plates.end()});
      terms.corrections.push_back(gradient_only(baseline.sub(cost).square()));
    }
  }
  if (at::Tensor term = draw.correction ? draw.correction(credits) : at::Tensor(); term.defined()) {
    check_scalar(term, "correction", draw);
    terms.corrections.push_back(draw.corrects_score ? term
                                                    : masked(at_least_float(term), draw.mask));
  }
}

// The downstream costs less the baseline, at each index of the draw.
at::Tensor advantage_in(const Terms& terms) {
  PlatedScalar total;
  for (const PlatedScalar& cost : terms.downstream) total.add_mean(cost, terms.draw.plates);
  if (terms.baseline.defined()) total.add_mean(terms.baseline, terms.draw.plates, -1);
  return total.defined() ? total.tensor() : physical_of(terms.draw.log_prob).new_zeros({});
}

// The factor of the score in the gradient of max(ratio * advantage, clipped ratio * advantage).
at::Tensor clipped(const at::Tensor& advantages, const DrawRecord& draw, double clip) {
  const at::Tensor advantage = aligned(advantages, draw.plates, 0);
  const at::Tensor ratio = aligned(draw.log_ratio, draw.plates, 0).exp();
  // At an advantage of 0 this also drops a ratio that is infinite.
  const at::Tensor is_past = at::where(advantage <= 0, ratio > 1 + clip, ratio < 1 - clip);
  return Tracked::make(ratio.mul(advantage).masked_fill_(is_past, 0).expand(draw.plates.sizes()),
                       draw.plates, {});
}

PlatedScalar with_own_ratio(const at::Tensor& sums, const DrawRecord& draw,
                            c10::ArrayRef<Plate> mixed = {}, const at::Tensor& carry = {}) {
  const at::Tensor log_ratios = to_sequence(summed_over(draw.log_ratio, mixed), draw.time);
  return PlatedScalar(from_sequence(
      importance_weighted(to_sequence(sums, draw.time), log_ratios, carry), draw.time));
}

class Assignment {
 public:
  explicit Assignment(const Objective& objective)
      : objective_(&objective), totals_(objective.downstream_costs()), rollouts_(objective) {}

  Terms terms_of(size_t index) {
    const DrawRecord& draw = objective_->draws()[index];
    Terms terms{draw, objective_->sums().leaves(index)};
    const bool has_critic = !draw.correction && draw.baseline.target<CriticEstimate>() != nullptr;
    const auto* standardized =
        draw.correction ? nullptr : draw.baseline.target<StandardizedEstimate>();
    if (has_critic || draw.is_reshaped) check_index_by_index(terms, has_critic);
    credits_.clear();
    for (const ScoreSums::Leaf& leaf : terms.leaves) take_total(leaf, terms);
    Advantages advantages;
    if (has_critic) advantages = rollouts_.advantages_of(index, terms.downstream);
    if (draw.time) turn_into_costs_to_go(terms, *draw.time);

    if (has_critic) {
      if (advantages.loss.defined()) terms.corrections.push_back(advantages.loss);
    } else if (standardized != nullptr) {
      advantages.values = standardized->advantage(advantage_in(terms), members(draw));
    } else {
      add_baseline(terms, index);
    }
    if (draw.is_reshaped) {
      reshape(terms, advantages);
      return terms;
    }
    if (has_critic) terms.baseline = PlatedScalar(advantage_in(terms) - advantages.values);
    if (draw.weighs_costs()) weigh_by_own_ratio(terms);
    return terms;
  }

 private:
  static void check_index_by_index(const Terms& terms, bool has_critic) {
    const DrawRecord& draw = terms.draw;
    for (const ScoreSums::Leaf& leaf : terms.leaves) {
      TORCH_CHECK(
          leaf.mixed.empty(), "surrogate: ",
          has_critic  ? "Critic"
          : draw.clip ? "clip"
                      : "Standardized",
          " on the draw '", draw.name, "' needs a cost for each index of the plate ", leaf.mixed[0],
          ", but one lacks that plate or mixes it; leave the plate on each cost; for a cost that "
          "a ",
          "team shares, keep that dimension in the distribution's shape instead of a plate; add a ",
          "term that no draw affects, such as weight decay, to surrogate() yourself");
    }
  }

  void take_total(const ScoreSums::Leaf& leaf, Terms& terms) {
    PlatedScalar& total = totals_[leaf.id];
    if (total.field() == nullptr) {
      const at::Tensor with_gradient = total.tensor().to(terms.draw.device);
      if (terms.draw.differentiates_credits) credits_.push_back({with_gradient, leaf.mixed});
      total = PlatedScalar::constant(with_gradient);
    } else if (terms.draw.differentiates_credits) {
      credits_.push_back({total.tensor(), leaf.mixed});
    }
    terms.downstream.push_back(std::move(total));
  }

  static void turn_into_costs_to_go(Terms& terms, const Plate& time) {
    for (size_t i = 0; i < terms.leaves.size(); ++i) {
      if (terms.leaves[i].spans_time) continue;
      terms.downstream[i] = PlatedScalar::constant(
          from_sequence(sums_to_go(step_costs(terms.downstream[i].tensor(), time)), time));
    }
  }

  void add_baseline(Terms& terms, size_t index) {
    const DrawRecord& draw = terms.draw;
    if (!draw.baseline && !draw.correction) return;
    const auto* others = draw.correction ? nullptr : draw.baseline.target<LeaveOneOutEstimate>();
    const auto add = [&](const PlatedScalar& cost, const std::vector<Plate>& mixed) {
      if (others != nullptr) {
        others->add(cost, mixed, terms.baseline, others->is_named ? members(draw) : at::Tensor());
      } else if (!draw.differentiates_credits) {
        credits_.push_back({cost.tensor(), mixed});
      }
    };
    for (size_t i = 0; i < terms.leaves.size(); ++i)
      add(terms.downstream[i], terms.leaves[i].mixed);
    for (const Credit& credit : objective_->inner_credits(index))
      add(PlatedScalar(credit.cost), credit.mixed);
    if (others == nullptr) ask_estimator(credits_, terms);
  }

  static void reshape(Terms& terms, const Advantages& advantages) {
    const DrawRecord& draw = terms.draw;
    PlatedScalar advantage;
    advantage.add_mean(
        PlatedScalar(advantages.values.defined() ? advantages.values : advantage_in(terms)),
        draw.plates);
    if (draw.clip) {
      advantage = PlatedScalar(clipped(advantage.tensor(), draw, *draw.clip));
    } else if (draw.weighs_costs()) {
      advantage = with_own_ratio(advantage.tensor(), draw, {}, advantages.carry);
    }
    terms.leaves = {};
    terms.downstream.clear();
    terms.baseline = PlatedScalar::constant(advantage.tensor().neg());
  }

  // A baseline is weighted as the costs that it stands for are, so that the two still cancel.
  static void weigh_by_own_ratio(Terms& terms) {
    for (size_t i = 0; i < terms.leaves.size(); ++i) {
      terms.downstream[i] =
          with_own_ratio(terms.downstream[i].tensor(), terms.draw, terms.leaves[i].mixed);
    }
    if (terms.baseline.defined())
      terms.baseline = with_own_ratio(terms.baseline.tensor(), terms.draw);
  }

  // Where some step of some draw of this name counts; undefined for everywhere. A sample that is
  // masked throughout is padding, but one that has only ended still has its cost.
  at::Tensor members(const DrawRecord& draw) {
    if (!draw.mask.defined()) return {};
    const auto [place, is_new] = members_.try_emplace(draw.name);
    if (is_new) {
      for (const DrawRecord& other : objective_->draws()) {
        if (other.name != draw.name) continue;
        if (!other.mask.defined() || other.plates != draw.plates)
          return place->second = at::Tensor();
        const at::Tensor ever = to_sequence(other.mask, other.time).any(0);
        place->second = place->second.defined() ? place->second | ever : ever;
      }
    }
    return place->second;
  }

  const Objective* objective_;
  std::vector<PlatedScalar> totals_;
  Rollouts rollouts_;
  std::vector<Credit> credits_;
  std::map<std::string, at::Tensor> members_;
};

}  // namespace

void assign_credit(const Objective& objective, c10::function_ref<void(const Terms&)> visit) {
  Assignment assignment(objective);
  for (size_t i = 0; i < objective.draws().size(); ++i) visit(assignment.terms_of(i));
}

}  // namespace aleator::internal
