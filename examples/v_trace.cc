// V-trace as a rule of advantages, checked against its formula. It learns from another policy's
// episodes with truncated importance weights, and is biased.
//
// Espeholt et al., "IMPALA: Scalable Distributed Deep-RL with Importance Weighted Actor-Learner
// Architectures", 2018.
#include <ATen/ATen.h>

#include <iostream>

#include "aleator/aleator.h"

namespace al = aleator;

namespace {

constexpr double kDiscount = 0.9;
// Where the ratios of a step's own error, and of what it passes back, are truncated.
constexpr double kMostRho = 1.5;
constexpr double kMostCarry = 1;

// Each episode ends with its last step that is not masked.
al::Advantages v_trace(const al::Rollout& rollout) {
  TORCH_CHECK(rollout.log_ratio.defined() && !rollout.final_cost.defined(),
              "V-trace: give behavior_log_prob, and give each cost the plate of time");
  const auto next = [](const at::Tensor& t) { return at::constant_pad_nd(t, {-1, 1}); };
  const at::Tensor predicted = al::ext::masked(rollout.inputs.at("value"), rollout.alive);
  const at::Tensor value = predicted.detach();
  const at::Tensor ratio = rollout.log_ratio.exp();
  const at::Tensor rho = ratio.clamp_max(kMostRho);
  const at::Tensor errors = rho * (rollout.costs + kDiscount * next(value) - value);
  const at::Tensor targets =
      value + al::ext::sums_to_go(errors, kDiscount * ratio.clamp_max(kMostCarry));
  return {.values = rho * (rollout.costs + kDiscount * next(targets) - value),
          .loss = (targets - predicted).square().sum() / 2};
}

al::Baseline v_trace_of(const at::Tensor& value) {
  al::Estimate rule = al::AdvantageRule{.name = "V-trace",
                                        .advantages = &v_trace,
                                        .inputs = {{"value", value}},
                                        .weighs_ratios = true};
  return al::Baseline([rule](const al::Site&, const auto&) { return rule; }, {}, /*biased=*/true);
}

// The paper's sum for the target of step `s`, on one episode of plain tensors.
at::Tensor target_by_formula(int64_t s, const at::Tensor& cost, const at::Tensor& value,
                             const at::Tensor& ratio) {
  const int64_t length = cost.size(0);
  const auto value_at = [&](int64_t t) {
    return t < length ? value[t] : at::zeros({}, value.options());
  };
  at::Tensor target = value_at(s);
  for (int64_t t = s; t < length; ++t) {
    const at::Tensor error =
        ratio[t].clamp_max(kMostRho) * (cost[t] + kDiscount * value_at(t + 1) - value[t]);
    target = target +
             std::pow(kDiscount, t - s) * ratio.slice(0, s, t).clamp_max(kMostCarry).prod() * error;
  }
  return target;
}

}  // namespace

int main() try {
  at::manual_seed(0);
  const al::Plate episode("episode", 3);
  const al::Plate time("time", 6, {.ordered = true});
  const auto each = [&](const at::Tensor& t) { return al::wrap(t, {episode, time}); };
  const auto random = [] { return at::randn({3, 6}, at::kDouble); };
  const at::Tensor logits = random().requires_grad_();
  const at::Tensor value = random().requires_grad_();
  const at::Tensor cost = random();
  const al::Bernoulli behavior = al::Bernoulli::from_logits(random());
  const at::Tensor action = behavior.sample();
  const at::Tensor lengths = at::tensor({6, 4, 1});

  al::Graph graph;
  const al::Graph::Mask alive = graph.mask(each(at::arange(6) < lengths.unsqueeze(1)));
  graph.score(
      "action", al::Bernoulli::from_logits(each(logits)), each(action),
      {.baseline = v_trace_of(each(value)), .behavior_log_prob = each(behavior.log_prob(action))});
  graph.add_cost("cost", each(cost));
  graph.backward();
  const at::Tensor ours = at::cat({logits.grad(), value.grad()});

  const at::Tensor log_prob = al::Bernoulli::from_logits(logits).log_prob(action);
  const at::Tensor ratios = (log_prob.detach() - behavior.log_prob(action)).exp();
  at::Tensor loss = at::zeros({}, at::kDouble);
  for (int64_t e = 0; e < episode.size(); ++e) {
    const auto length = lengths[e].item<int64_t>();
    const auto target = [&](int64_t s) {
      return target_by_formula(s, cost[e].slice(0, 0, length), value[e].detach(), ratios[e]);
    };
    for (int64_t s = 0; s < length; ++s) {
      const at::Tensor advantage = cost[e][s] + kDiscount * target(s + 1) - value[e][s].detach();
      loss = loss + ratios[e][s].clamp_max(kMostRho) * advantage * log_prob[e][s] +
             (target(s) - value[e][s]).square() / 2;
    }
  }
  logits.mutable_grad().reset();
  value.mutable_grad().reset();
  (loss / episode.size()).backward();
  const auto difference =
      (ours - at::cat({logits.grad(), value.grad()})).abs().max().item<double>();
  std::cout << "largest gradient: " << ours.abs().max().item<double>()
            << "\nlargest difference from the formula: " << difference << "\n";
  return difference < 1e-12 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
