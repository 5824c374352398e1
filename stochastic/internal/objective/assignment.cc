#include "aleator/stochastic/internal/objective/assignment.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/objective/leave_one_out.h"
#include "aleator/stochastic/internal/objective/rollouts.h"
#include "aleator/stochastic/internal/objective/steps.h"

namespace aleator::internal {
namespace {

void check_scalar(const at::Tensor& t, const char* role, const DrawRecord& draw) {
  TORCH_CHECK(t.dim() == 0, "surrogate: the ", role, " of the draw '", draw.name,
              "' must be one scalar for each sample, but has the shape ", t.sizes());
}

// Shows the estimator its downstream costs. What it adds counts only where `mask` holds.
void ask_estimator(c10::ArrayRef<Credit> credits, const at::Tensor& mask, Terms& terms) {
  const DrawRecord& draw = terms.draw;
  if (const at::Tensor guess = draw.made.baseline(credits); guess.defined()) {
    check_scalar(guess, "baseline", draw);
    const at::Tensor baseline = masked(at_least_float(main_path(guess)), mask);
    terms.baseline = PlatedScalar::constant(baseline);
    if (baseline.requires_grad()) {
      const at::Tensor cost = total_cost(credits, {draw.plates.begin(), draw.plates.end()});
      terms.corrections.push_back(gradient_only(baseline.sub(cost).square()));
    }
  }
  if (at::Tensor term = draw.made.correction ? draw.made.correction(credits) : at::Tensor();
      term.defined()) {
    check_scalar(term, "correction", draw);
    terms.corrections.push_back(draw.made.replaces_score ? term
                                                         : masked(at_least_float(term), mask));
  }
}

// The downstream costs less the baseline, at each index of the draw.
at::Tensor advantage_in(const Terms& terms) {
  PlatedScalar total;
  for (const PlatedScalar& cost : terms.downstream) total.add_mean(cost, terms.draw.plates);
  if (terms.baseline.defined()) total.add_mean(terms.baseline, terms.draw.plates, -1);
  return total.defined() ? total.tensor() : physical_of(terms.draw.log_prob()).new_zeros({});
}

// The factor of the score in the gradient of max(ratio * advantage, clipped ratio * advantage).
at::Tensor clipped(const at::Tensor& advantages, const DrawRecord& draw, double clip) {
  const at::Tensor advantage = aligned(advantages, draw.plates, 0);
  const at::Tensor ratio = aligned(draw.given->log_ratio, draw.plates, 0).exp();
  // At an advantage of 0 this also drops a ratio that is infinite.
  const at::Tensor is_past = at::where(advantage <= 0, ratio > 1 + clip, ratio < 1 - clip);
  return make_tracked(ratio.mul(advantage).masked_fill_(is_past, 0).expand(draw.plates.sizes()),
                      draw.plates, {});
}

PlatedScalar with_own_ratio(const at::Tensor& sums, const DrawRecord& draw,
                            c10::ArrayRef<Plate> mixed = {}, const at::Tensor& carry = {}) {
  const at::Tensor log_ratios = to_sequence(summed_over(draw.given->log_ratio, mixed), draw.time);
  return PlatedScalar(from_sequence(
      importance_weighted(to_sequence(sums, draw.time), log_ratios, carry), draw.time));
}

class Assignment {
 public:
  explicit Assignment(const Objective& objective)
      : objective_(&objective), totals_(objective.downstream_costs()), rollouts_(objective) {
    const auto is_masked = [](const DrawRecord& draw) { return draw.mask.defined(); };
    if (std::ranges::none_of(objective.draws(), is_masked)) return;
    for (const CostRecord& cost : objective.cost_records()) {
      const SourceSet& sources = without_tags(cost.dependence.sources());
      if (sources && (!cost.is_masked || sources->any_mixed)) unmasked_ = unite(unmasked_, sources);
    }
  }

  Terms terms_of(size_t index) {
    const DrawRecord& draw = objective_->draws()[index];
    Terms terms{draw, objective_->sums().leaves(index)};
    const AdvantageRule* rule = draw.rule();
    if (rule != nullptr || draw.is_clipped()) check_index_by_index(terms);

    credits_.clear();
    for (const ScoreSums::Leaf& leaf : terms.leaves) take_total(leaf, terms);
    Advantages advantages;
    if (rule != nullptr) advantages = rollouts_.advantages_of(index, terms.downstream);
    if (advantages.loss.defined()) terms.corrections.push_back(advantages.loss);
    if (draw.time && (rule == nullptr || !draw.is_reshaped()))
      turn_into_costs_to_go(terms, *draw.time);
    if (rule == nullptr) add_baseline(terms, index);

    if (draw.is_reshaped()) {
      reshape(terms, advantages);
      return terms;
    }
    if (rule != nullptr) terms.baseline = PlatedScalar(advantage_in(terms) - advantages.values);
    if (draw.weighs_costs()) weigh_by_own_ratio(terms);
    return terms;
  }

 private:
  static void check_index_by_index(const Terms& terms) {
    const DrawRecord& draw = terms.draw;
    for (const ScoreSums::Leaf& leaf : terms.leaves) {
      TORCH_CHECK(
          leaf.mixed.empty(), "surrogate: ", draw.rule() != nullptr ? draw.rule()->name : "clip",
          " on the draw '", draw.name, "' needs a cost for each index of the plate ", leaf.mixed[0],
          ", but one lacks that plate or mixes it; leave the plate on each cost; for a cost that "
          "a team shares, keep that dimension in the distribution's shape instead of a plate; add "
          "a ",
          "term that no draw affects, such as weight decay, to surrogate() yourself");
    }
  }

  void take_total(const ScoreSums::Leaf& leaf, Terms& terms) {
    PlatedScalar& total = totals_[leaf.id];
    if (total.field() == nullptr) {
      const at::Tensor with_gradient = total.tensor().to(terms.draw.device);
      if (terms.draw.made.differentiates_credits) credits_.push_back({with_gradient, leaf.mixed});
      total = PlatedScalar::constant(with_gradient);
    } else if (terms.draw.made.differentiates_credits) {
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
    if (!draw.made.baseline && !draw.made.correction) return;
    const OtherSamples* others = draw.made.correction ? nullptr : draw.made.baseline.others();
    const auto add = [&](const PlatedScalar& cost, const std::vector<Plate>& mixed) {
      if (others != nullptr) {
        add_leave_one_out(*others, cost, mixed, terms.baseline,
                          others->padded ? rollouts_.members(draw) : at::Tensor());
      } else if (!draw.made.differentiates_credits) {
        credits_.push_back({cost.tensor(), mixed});
      }
    };
    for (size_t i = 0; i < terms.leaves.size(); ++i)
      add(terms.downstream[i], terms.leaves[i].mixed);
    for (const Credit& credit : objective_->inner_credits(index))
      add(PlatedScalar(credit.cost), credit.mixed);
    // Where a draw is masked its costs are most likely 0, and a baseline would be all the noise.
    const bool counts_everywhere = !draw.skips_masked() && contains(unmasked_, draw.sources->id);
    const at::Tensor mask = counts_everywhere ? at::Tensor() : draw.mask;
    if (others == nullptr) {
      ask_estimator(credits_, mask, terms);
    } else if (mask.defined() && !draw.skips_masked() && terms.baseline.defined()) {
      terms.baseline = PlatedScalar::constant(masked(terms.baseline.tensor(), mask));
    }
  }

  void reshape(Terms& terms, const Advantages& advantages) const {
    const DrawRecord& draw = terms.draw;
    PlatedScalar advantage;
    advantage.add_mean(
        PlatedScalar(advantages.values.defined() ? advantages.values : advantage_in(terms)),
        draw.plates);
    if (draw.is_clipped()) {
      advantage = PlatedScalar(clipped(advantage.tensor(), draw, *draw.given->clip));
    } else if (draw.weighs_costs()) {
      advantage = with_own_ratio(advantage.tensor(), draw, {}, advantages.carry);
    }
    if (draw.given && draw.given->log_ratio.defined()) {
      objective_->require(advantage.tensor().to(draw.log_prob().scalar_type()), kFinite, [&] {
        return c10::str("surrogate: the likelihood ratio of the draw '", draw.name,
                        "' overflows, so the behavior policy all but ruled its value out; check "
                        "behavior_log_prob, or mask that step");
      });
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

  const Objective* objective_;
  std::vector<PlatedScalar> totals_;
  Rollouts rollouts_;
  std::vector<Credit> credits_;
  // The draws behind the costs that have no mask, or that mix indices.
  SourceSet unmasked_;
};

}  // namespace

void assign_credit(const Objective& objective, c10::function_ref<void(const Terms&)> visit) {
  Assignment assignment(objective);
  for (size_t i = 0; i < objective.draws().size(); ++i) {
    host.check_interrupt();
    visit(assignment.terms_of(i));
  }
}

}  // namespace aleator::internal
