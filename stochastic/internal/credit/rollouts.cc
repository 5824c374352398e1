#include "aleator/stochastic/internal/credit/rollouts.h"

#include <ATen/ops/stack.h>

#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {
namespace {

const CriticEstimate* critic_of(const DrawRecord& draw) {
  return draw.correction ? nullptr : draw.baseline.target<CriticEstimate>();
}

constexpr std::array kCriticTensors = {&CriticEstimate::value, &CriticEstimate::bootstrap,
                                       &CriticEstimate::terminated, &CriticEstimate::truncated};

at::Tensor zero_beside(const DrawRecord& draw) { return physical_of(draw.log_prob).new_zeros({}); }

Rollout rollout_of(const DrawRecord& draw, c10::ArrayRef<ScoreSums::Leaf> leaves,
                   c10::ArrayRef<PlatedScalar> totals) {
  const auto sequence = [&](const at::Tensor& t) {
    return t.defined() ? to_sequence(t.to(draw.device), draw.time) : t;
  };
  Rollout rollout{.alive = sequence(draw.mask), .critic = *critic_of(draw)};
  for (const auto tensor : kCriticTensors)
    rollout.critic.*tensor = sequence(rollout.critic.*tensor);
  // No plate but time is mixed, so there is at most one leaf of each kind.
  for (size_t i = 0; i < leaves.size(); ++i) {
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
  Advantages advantages = estimate_advantages(rollout);
  objective_->require(advantages.values, kFinite, [&] {
    return c10::str("surrogate: the Critic of the draw '", draw.name,
                    "' has a value or a bootstrap ",
                    "that is NaN or infinite at a step that counts; look at them with unwrap()");
  });
  return advantages;
}

Advantages Rollouts::advantages_of(size_t index, c10::ArrayRef<PlatedScalar> totals) {
  const std::vector<DrawRecord>& draws = objective_->draws();
  const DrawRecord& draw = draws[index];
  if (!draw.time && !loops_) {
    loops_.emplace();
    for (size_t i = 0; i < draws.size(); ++i) {
      if (!draws[i].time && critic_of(draws[i]) != nullptr) (*loops_)[draws[i].name].push_back(i);
    }
  }
  const std::vector<size_t>* loop = draw.time || !loops_ ? nullptr : &loops_->at(draw.name);
  if (loop == nullptr || loop->size() == 1) {
    Advantages advantages =
        estimate(rollout_of(draw, objective_->sums().leaves(index), totals), draw);
    advantages.values = from_sequence(advantages.values, draw.time);
    return advantages;
  }
  if (index == loop->front()) {
    const Advantages all = estimate(rollout_of_loop(*loop), draw);
    const std::vector<at::Tensor> steps =
        physical_of(all.values).movedim(-1, 0).contiguous().unbind();
    for (size_t step = 0; step < steps.size(); ++step)
      of_loops_[(*loop)[step]].values = Tracked::make(steps[step], plates_of(all.values), {});
    of_loops_[index].loss = all.loss;
  }
  return std::move(of_loops_[index]);
}

Rollout Rollouts::rollout_of_loop(const std::vector<size_t>& loop) const {
  const std::vector<DrawRecord>& draws = objective_->draws();
  const DrawRecord& first = draws[loop.front()];
  Rollout rollout{.critic = *critic_of(first)};
  for (const size_t index : loop) {
    const CriticEstimate& critic = *critic_of(draws[index]);
    TORCH_CHECK(critic.discount == rollout.critic.discount &&
                    critic.gae_lambda == rollout.critic.gae_lambda &&
                    critic.loss_weight == rollout.critic.loss_weight,
                "surrogate: the draws named '", first.name,
                "' are the steps of one Critic, but differ in ",
                "its discount, gae_lambda or loss_weight; use the same ones, or another name");
    TORCH_CHECK(!draws[index].weighs_costs(),
                "surrogate: a Critic cannot importance-weight the loop of draws '", first.name,
                "'; score them all at once on an ordered plate, or give clip");
  }
  const auto gathered = [&](const auto& part, const at::Tensor& otherwise) {
    std::vector<at::Tensor> steps;
    steps.reserve(loop.size());
    for (const size_t index : loop) steps.push_back(part(draws[index]));
    return stacked(std::move(steps), otherwise);
  };
  const at::Tensor zero = zero_beside(first);
  rollout.alive = gathered([](const DrawRecord& draw) { return draw.mask; }, zero.eq(0));
  for (const auto tensor : kCriticTensors) {
    const bool is_flag =
        tensor == &CriticEstimate::terminated || tensor == &CriticEstimate::truncated;
    rollout.critic.*tensor =
        gathered([&](const DrawRecord& draw) { return critic_of(draw)->*tensor; },
                 is_flag ? zero.ne(0) : zero);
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
    if (drawn == 0 && !first.is_given) continue;
    if (const CostRecord& cost = objective_->cost_records()[i]; !cost.continues)
      ++counts[cost.name].at(drawn == 0 ? 0 : drawn < loop.size() ? 1 : 2);
    totals[drawn].add_mean(PlatedScalar::constant(objective_->costs()[i].value), plates);
  }
  for (const auto& [name, count] : counts) {
    const auto [before, between, after] = count;
    TORCH_CHECK(before + between + after == 1 || (before == 0 && between > 0),
                "surrogate: the Critic of '", first.name,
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
