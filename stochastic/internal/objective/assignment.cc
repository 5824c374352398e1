#include "aleator/stochastic/internal/objective/assignment.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>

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
  for (size_t i = 0; i < terms.leaves.size(); ++i)
    total.add_mean(terms.downstream[i], terms.draw.plates, product_of_sizes(terms.leaves[i].mixed));
  if (terms.baseline.defined()) total.add_mean(terms.baseline, terms.draw.plates, -1);
  return total.defined() ? total.tensor() : physical_of(terms.draw.log_prob()).new_zeros({});
}

// With every plate of the draw, and 0 where it is masked.
at::Tensor at_each_step(const at::Tensor& t, const DrawRecord& draw) {
  const at::Tensor counted =
      draw.skips_masked() && draw.mask.defined() ? masked(t, without_dependence(draw.mask)) : t;
  return make_tracked(spread(counted, draw.plates).detach(), draw.plates, {});
}

at::Tensor with_step_weight(const at::Tensor& advantages, const DrawRecord& draw) {
  const at::NoGradGuard no_grad;
  const at::Tensor advantage = at_each_step(advantages, draw);
  const at::Tensor& log_ratio = draw.given->log_ratio;
  // Copies, since the function may write to them.
  const at::Tensor weight = draw.given->weight(
      log_ratio.defined() ? at_each_step(log_ratio, draw).clone() : advantage.mul(0),
      advantage.clone());
  TORCH_CHECK(
      weight.defined() && weight.numel() == 1 && !weight.is_complex() &&
          plates_of(weight).without(draw.plates).empty(),
      "surrogate: the weight of the draw '", draw.name,
      "' must give one real scalar for each sample, on no plates but the draw's, which are [",
      draw.plates, "]");
  return at_each_step(advantage.mul(without_dependence(weight).reshape({}).to(advantage.options())),
                      draw);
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

  at::Tensor advantage_of(size_t index) {
    Advantages advantages;
    const Terms terms = unweighted_terms(index, advantages);
    return at_each_step(own_advantage(terms, advantages).tensor(), terms.draw).clone();
  }

  Terms terms_of(size_t index) {
    Advantages advantages;
    Terms terms = unweighted_terms(index, advantages);
    const DrawRecord& draw = terms.draw;
    if (draw.is_reshaped()) {
      reshape(terms, advantages);
      return terms;
    }
    if (draw.rule() != nullptr)
      terms.baseline = PlatedScalar(advantage_in(terms) - advantages.values);
    if (draw.weighs_costs()) weigh_by_own_ratio(terms);
    return terms;
  }

 private:
  Terms unweighted_terms(size_t index, Advantages& advantages) {
    const DrawRecord& draw = objective_->draws()[index];
    Terms terms{draw, objective_->sums().leaves(index)};
    const AdvantageRule* rule = draw.rule();
    if (rule != nullptr ? rule->reads_costs : draw.has_step_weight()) check_index_by_index(terms);

    credits_.clear();
    for (const ScoreSums::Leaf& leaf : terms.leaves) take_total(leaf, terms);
    if (rule != nullptr) advantages = rollouts_.advantages_of(index, terms.downstream);
    if (advantages.loss.defined()) terms.corrections.push_back(advantages.loss);
    if (draw.time && (rule == nullptr || !draw.is_reshaped()))
      turn_into_costs_to_go(terms, *draw.time);
    if (rule == nullptr) add_baseline(terms, index);
    return terms;
  }

  static PlatedScalar own_advantage(const Terms& terms, const Advantages& advantages) {
    PlatedScalar advantage;
    advantage.add_mean(
        PlatedScalar(advantages.values.defined() ? advantages.values : advantage_in(terms)),
        terms.draw.plates);
    return advantage;
  }

  static void check_index_by_index(const Terms& terms) {
    const DrawRecord& draw = terms.draw;
    const OtherSamples* others = draw.made.baseline.others();
    for (const ScoreSums::Leaf& leaf : terms.leaves) {
      for (const Plate& plate : leaf.mixed) {
        // A baseline for a group sees to that group's plate.
        TORCH_CHECK(others != nullptr && others->of_group && others->plates[0] == plate,
                    "surrogate: ", draw.rule() != nullptr ? draw.rule()->name : "clip or weight",
                    " on the draw '", draw.name, "' needs a cost for each index of the plate ",
                    plate,
                    ", but one lacks that plate or mixes it; leave the plate on each cost; "
                    "expand() a cost that a team shares along it; give a term that no draw "
                    "affects, such as weight decay, to add_loss");
      }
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
    std::optional<LeaveOneOutSum> compared;
    if (others != nullptr)
      compared.emplace(*others, others->padded ? rollouts_.members(draw) : at::Tensor());
    const auto add = [&](const PlatedScalar& cost, const std::vector<Plate>& mixed) {
      if (compared) {
        compared->add(cost, mixed);
      } else if (!draw.made.differentiates_credits) {
        credits_.push_back({cost.tensor(), mixed});
      }
    };
    for (size_t i = 0; i < terms.leaves.size(); ++i)
      add(terms.downstream[i], terms.leaves[i].mixed);
    for (const Credit& credit : objective_->inner_credits(index))
      add(PlatedScalar(credit.cost), credit.mixed);
    if (compared) terms.baseline = std::move(*compared).total();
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
    PlatedScalar advantage = own_advantage(terms, advantages);
    if (draw.has_step_weight()) {
      advantage = PlatedScalar(with_step_weight(advantage.tensor(), draw));
    } else if (draw.weighs_costs()) {
      advantage = with_own_ratio(advantage.tensor(), draw, {}, advantages.carry);
    }
    if (draw.has_step_weight() || (draw.given && draw.given->log_ratio.defined())) {
      objective_->require(advantage.tensor().to(draw.log_prob().scalar_type()), kFinite, [&] {
        return c10::str("surrogate: the likelihood ratio of the draw '", draw.name,
                        "' overflows, or its weight is not finite; if the behavior policy all but "
                        "ruled its value out, check behavior_log_prob, or mask that step");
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

at::Tensor advantage_of(const Objective& objective, size_t draw) {
  Assignment assignment(objective);
  // A rule works a whole loop out at its first draw.
  const std::vector<DrawRecord>& draws = objective.draws();
  for (size_t i = 0; draws[draw].rule() != nullptr && i < draw; ++i) {
    if (draws[i].name == draws[draw].name && draws[i].rule() != nullptr &&
        draws[i].rule()->joins_loops && !draws[i].time) {
      (void)assignment.advantage_of(i);
      break;
    }
  }
  return assignment.advantage_of(draw);
}

void assign_credit(const Objective& objective, c10::function_ref<void(const Terms&)> visit) {
  Assignment assignment(objective);
  for (size_t i = 0; i < objective.draws().size(); ++i) {
    host.check_interrupt();
    visit(assignment.terms_of(i));
  }
}

}  // namespace aleator::internal
