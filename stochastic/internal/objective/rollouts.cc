#include "aleator/stochastic/internal/objective/rollouts.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <absl/strings/str_join.h>

#include "aleator/stochastic/internal/objective/steps.h"

namespace aleator::internal {
namespace {

at::Tensor log_ratio_of(const DrawRecord& draw) {
  return draw.given ? draw.given->log_ratio : at::Tensor();
}

at::Tensor input_of(const DrawRecord& draw, const std::string& name) {
  const auto found = draw.rule()->inputs.find(name);
  if (found == draw.rule()->inputs.end()) return {};
  return make_tracked(physical_of(found->second), plates_of(found->second), {});
}

template <class Map>
std::string keys_of(const Map& map) {
  return absl::StrJoin(map, ", ", [](std::string* out, const auto& entry) { *out += entry.first; });
}

at::Tensor zero_beside(const DrawRecord& draw) {
  return physical_of(draw.log_prob()).new_zeros({});
}

Rollout rollout_of(const DrawRecord& draw, c10::ArrayRef<ScoreSums::Leaf> leaves,
                   c10::ArrayRef<PlatedScalar> totals) {
  const auto sequence = [&](const at::Tensor& t) {
    return t.defined() ? to_sequence(t.to(draw.device), draw.time) : t;
  };
  Rollout rollout{.alive = sequence(draw.mask)};
  if (draw.rule()->weighs_ratios) rollout.log_ratio = sequence(log_ratio_of(draw));
  for (const auto& [name, t] : draw.rule()->inputs)
    rollout.inputs[name] = sequence(input_of(draw, name));
  // No plate but time is mixed, so there is at most one leaf of each kind.
  for (size_t i = 0; draw.rule()->reads_costs && i < leaves.size(); ++i) {
    const at::Tensor total = totals[i].tensor();
    if (leaves[i].spans_time) {
      rollout.final_cost = total;
    } else {
      rollout.costs = draw.time ? step_costs(total, *draw.time) : sequence(total);
    }
  }
  if (!rollout.costs.defined()) rollout.costs = sequence(zero_beside(draw));
  return rollout;
}

// Undefined if all the steps are.
at::Tensor stacked(std::vector<at::Tensor> steps, const at::Tensor& otherwise) {
  if (std::ranges::none_of(steps, &at::Tensor::defined)) return {};
  for (at::Tensor& step : steps) step = step.defined() ? step.to(otherwise.device()) : otherwise;
  return at::stack(steps);
}

}  // namespace

Advantages Rollouts::estimate(const Rollout& rollout, const DrawRecord& draw) const {
  const AdvantageRule& rule = *draw.rule();
  Advantages advantages = rule.advantages(rollout);
  const auto fits = [&](const at::Tensor& t, at::IntArrayRef shape) {
    return !t.defined() || (t.is_floating_point() && t.sizes() == shape);
  };
  TORCH_CHECK(advantages.values.defined() && fits(advantages.values, rollout.costs.sizes()) &&
                  fits(advantages.carry, rollout.costs.sizes()) && fits(advantages.loss, {}),
              "surrogate: the ", rule.name, " of the draw '", draw.name,
              "' must give floating-point values and carry of the shape ", rollout.costs.sizes(),
              ", one for each step, and a loss that is a scalar");
  for (at::Tensor* t : {&advantages.values, &advantages.carry}) {
    if (t->defined() && (t->requires_grad() || !dependence_of(*t).empty()))
      *t = make_tracked(physical_of(*t).detach(), plates_of(*t), {});
  }
  if (rule.inputs.empty()) return advantages;
  objective_->require(advantages.values, kFinite, [&] {
    return c10::str(
        "surrogate: the ", rule.name, " of the draw '", draw.name,
        "' gives an advantage that is NaN or infinite at a step that counts; look at its inputs (",
        keys_of(rule.inputs), ") with unwrap()");
  });
  return advantages;
}

at::Tensor Rollouts::members(const DrawRecord& draw) {
  if (!draw.mask.defined()) return {};
  const auto [place, is_new] = members_.try_emplace(draw.name);
  if (is_new) {
    for (const DrawRecord& other : objective_->draws()) {
      if (other.name != draw.name) continue;
      if (!other.mask.defined() || other.plates != draw.plates) return place->second = at::Tensor();
      const at::Tensor ever = to_sequence(other.mask, other.time).any(0);
      place->second = place->second.defined() ? place->second | ever : ever;
    }
  }
  return place->second;
}

Advantages Rollouts::advantages_of(size_t index, c10::ArrayRef<PlatedScalar> totals) {
  const std::vector<DrawRecord>& draws = objective_->draws();
  const DrawRecord& draw = draws[index];
  const auto joins = [](const DrawRecord& one) {
    return !one.time && one.rule() != nullptr && one.rule()->joins_loops;
  };
  if (joins(draw) && !loops_) {
    loops_.emplace();
    for (size_t i = 0; i < draws.size(); ++i) {
      if (joins(draws[i])) (*loops_)[draws[i].name].push_back(i);
    }
  }
  const std::vector<size_t>* loop = joins(draw) && loops_ ? &loops_->at(draw.name) : nullptr;
  if (loop == nullptr || loop->size() == 1) {
    Rollout rollout = rollout_of(draw, objective_->sums().leaves(index), totals);
    if (!draw.rule()->joins_loops) rollout.members = members(draw);
    Advantages advantages = estimate(rollout, draw);
    advantages.values = from_sequence(advantages.values, draw.time);
    return advantages;
  }
  if (index == loop->front()) {
    const Advantages all = estimate(rollout_of_loop(*loop), draw);
    const std::vector<at::Tensor> steps =
        physical_of(all.values).movedim(-1, 0).contiguous().unbind();
    for (size_t step = 0; step < steps.size(); ++step)
      of_loops_[(*loop)[step]].values = make_tracked(steps[step], plates_of(all.values), {});
    of_loops_[index].loss = all.loss;
  }
  return std::move(of_loops_[index]);
}

Rollout Rollouts::rollout_of_loop(const std::vector<size_t>& loop) const {
  const std::vector<DrawRecord>& draws = objective_->draws();
  const DrawRecord& first = draws[loop.front()];
  const AdvantageRule& rule = *first.rule();
  // An example of each input, for its dtype.
  std::map<std::string, at::Tensor> inputs;
  for (const size_t index : loop) {
    const AdvantageRule& own = *draws[index].rule();
    TORCH_CHECK(own.name == rule.name && own.settings == rule.settings,
                "surrogate: the draws named '", first.name, "' are the steps of one ", rule.name,
                ", but differ in its kind or its settings (", keys_of(rule.settings),
                "); use the same ones, or another name");
    TORCH_CHECK(!draws[index].weighs_costs(), "surrogate: a ", rule.name,
                " cannot importance-weight the loop of draws '", first.name,
                "'; score them all at once on an ordered plate, or give clip");
    inputs.insert(own.inputs.begin(), own.inputs.end());
  }
  const auto gathered = [&](const auto& part, const at::Tensor& otherwise) {
    std::vector<at::Tensor> steps;
    steps.reserve(loop.size());
    for (const size_t index : loop) steps.push_back(part(draws[index]));
    return stacked(std::move(steps), otherwise);
  };
  const at::Tensor zero = zero_beside(first);
  Rollout rollout;
  if (rule.weighs_ratios) rollout.log_ratio = gathered(&log_ratio_of, zero);
  rollout.alive = gathered([](const DrawRecord& draw) { return draw.mask; }, zero.eq(0));
  for (const auto& [name, example] : inputs) {
    rollout.inputs[name] = gathered([&](const DrawRecord& draw) { return input_of(draw, name); },
                                    zero.to(example.scalar_type()));
  }
  add_loop_costs(loop, rollout);
  return rollout;
}

// A cost belongs to the step of the last draw before it.
void Rollouts::add_loop_costs(const std::vector<size_t>& loop, Rollout& rollout) const {
  const std::vector<DrawRecord>& draws = objective_->draws();
  const DrawRecord& first = draws[loop.front()];
  PlateSet plates;
  for (const size_t index : loop) plates.add(draws[index].plates, "surrogate");
  // For each name, how many come before the first draw, between two, and after the last.
  std::map<std::string_view, std::array<int64_t, 3>> counts;
  std::vector<PlatedScalar> totals(loop.size() + 1);
  for (size_t i = 0, drawn = 0; i < objective_->costs().size(); ++i) {
    while (drawn < loop.size() && draws[loop[drawn]].costs_before <= i) ++drawn;
    // A cost before the first draw can depend only on draws that were made elsewhere.
    if (drawn == 0 && !first.given) continue;
    if (const CostRecord& cost = objective_->cost_records()[i]; !cost.continues)
      ++counts[cost.name].at(drawn == 0 ? 0 : drawn < loop.size() ? 1 : 2);
    totals[drawn].add_mean(PlatedScalar::constant(objective_->costs()[i].value), plates);
  }
  for (const auto& [name, count] : counts) {
    const auto [before, between, after] = count;
    TORCH_CHECK(before + between + after == 1 || (before == 0 && between > 0), "surrogate: the ",
                first.rule()->name, " of '", first.name,
                "' cannot tell which steps the costs named '", name, "' belong to; add each ",
                "step's cost after its draw and before the next, or use an ordered plate");
  }
  if (totals[0].defined()) rollout.final_cost = totals[0].tensor().to(first.device);
  std::vector<at::Tensor> steps;
  const at::Tensor zero = zero_beside(first);
  for (const PlatedScalar& total : c10::ArrayRef(totals).slice(1))
    steps.push_back(total.defined() ? total.tensor() : zero);
  rollout.costs = stacked(std::move(steps), zero);
}

}  // namespace aleator::internal
