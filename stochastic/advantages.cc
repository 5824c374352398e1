#include "aleator/stochastic/advantages.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/cpu/advantages.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::ext {

using namespace internal;

namespace {

// Where an episode ends, be the step masked or not; undefined for nowhere.
at::Tensor ends_of(const cpu::Steps& steps) {
  if (!steps.terminated.defined()) return steps.truncated;
  return steps.truncated.defined() ? steps.terminated.logical_or(steps.truncated)
                                   : steps.terminated;
}

std::pair<at::Tensor, at::Tensor> advantages_by_operators(const cpu::Steps& steps) {
  const auto next_step = [](const at::Tensor& t) { return at::constant_pad_nd(t, {-1, 1}); };
  if (steps.costs.numel() == 0) return {steps.costs, steps.costs};
  const at::Tensor ends = ends_of(steps);
  at::Tensor costs = steps.costs;
  at::Tensor next = next_step(steps.values);
  if (steps.bootstrap.defined()) {
    at::Tensor last = steps.bootstrap.select(-1, -1);
    if (steps.alive.defined()) last = last.where(steps.alive.select(-1, -1), 0);
    next.select(-1, -1).copy_(last);
  }
  at::Tensor carry = costs.new_full(costs.sizes(), steps.discount * steps.gae_lambda);
  if (steps.truncated.defined()) next = at::where(steps.truncated, steps.bootstrap, next);
  if (steps.terminated.defined()) next = at::where(steps.terminated, 0, next);
  if (steps.alive.defined()) {
    at::Tensor skips = next_step(steps.alive.logical_not());
    if (ends.defined()) skips = skips.logical_and(ends.logical_not());
    costs = sums_to_go(costs, skips);
    next = sums_to_go(next, skips);
    carry = carry.where(steps.alive, 1);
  }
  if (ends.defined()) carry = at::where(ends, 0, carry);
  const at::Tensor errors = costs.add(next, steps.discount).sub(steps.values);
  return {sums_to_go(steps.alive.defined() ? errors.where(steps.alive, 0) : errors, carry), carry};
}

}  // namespace

Advantages generalized_advantages(const Rollout& rollout, double discount, double gae_lambda,
                                  double loss_weight) {
  const auto input = [&](const char* name) {
    const auto found = rollout.inputs.find(name);
    return found == rollout.inputs.end() ? at::Tensor() : found->second;
  };
  TORCH_CHECK(
      input("value").defined() && (input("bootstrap").defined() || !input("truncated").defined()),
      "generalized_advantages: the rollout needs the input 'value', and 'bootstrap' if it has "
      "'truncated'");
  const at::Tensor value = masked(input("value"), rollout.alive);
  PlateSet plates = plates_of(rollout.final_cost);
  for (const at::Tensor& t :
       {rollout.costs, value, input("bootstrap"), input("terminated"), input("truncated")})
    plates.add(plates_of(t), "backward");
  const at::ScalarType dtype = c10::promoteTypes(value.scalar_type(), rollout.costs.scalar_type());
  const auto plain = [&](const at::Tensor& t) {
    if (!t.defined()) return t;
    const at::Tensor all = spread(t, plates);
    return all.is_floating_point() ? all.detach().to(dtype) : all;
  };
  cpu::Steps steps{plain(rollout.costs),
                   plain(value),
                   plain(input("bootstrap")),
                   plain(rollout.alive),
                   plain(input("terminated")),
                   plain(input("truncated")),
                   discount,
                   gae_lambda};
  if (steps.alive.defined() && steps.truncated.defined()) {
    // Padding may be anything.
    steps.bootstrap = steps.bootstrap.where(steps.alive.logical_or(steps.bootstrap.isfinite()), 0);
  }
  if (rollout.final_cost.defined() && steps.costs.size(-1) > 0) {
    // The final cost may depend on every episode of the row, so it comes at the end of each.
    at::Tensor last = at::zeros(steps.costs.sizes(), steps.costs.options().dtype(at::kBool));
    if (const at::Tensor ends = ends_of(steps); ends.defined()) last.copy_(ends);
    last.select(-1, -1).fill_(true);
    steps.costs = steps.costs.add(at::where(last, plain(rollout.final_cost).unsqueeze(-1), 0));
  }
  auto [values, carry] = cpu::advantages(steps);
  if (!values.defined()) std::tie(values, carry) = advantages_by_operators(steps);

  Advantages advantages{make_tracked(values, plates, {}), make_tracked(carry, plates, {})};
  if (value.requires_grad() && loss_weight > 0) {
    // The squared error, less a constant. The target is the value plus the advantage.
    const at::Tensor change = spread(value, plates).sub(steps.values);
    advantages.loss =
        make_tracked(change.mul(change.sub(values, 2)).sum(-1).mul(loss_weight), plates, {});
  }
  return advantages;
}

}  // namespace aleator::ext
