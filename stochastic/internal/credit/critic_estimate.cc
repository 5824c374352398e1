#include "aleator/stochastic/internal/credit/critic_estimate.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>

#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {

at::Tensor CriticEstimate::operator()(c10::ArrayRef<Credit> /*credits*/) const {
  TORCH_CHECK(false, "Critic: it is a baseline for ScoreFunction and Graph::score only; in an ",
              "estimator of your own, use Learned");
}

Advantages estimate_advantages(const Rollout& rollout) {
  const CriticEstimate& critic = rollout.critic;
  const at::Tensor& alive = rollout.alive;
  const at::Tensor value = masked(critic.value, alive);
  const at::Tensor guess = value.detach();
  const at::Tensor zero = physical_of(guess).new_zeros({});
  const at::Tensor dead = alive.defined() ? alive.logical_not() : at::Tensor();

  at::Tensor ends = critic.terminated.defined() ? critic.terminated : critic.truncated;
  if (critic.terminated.defined() && critic.truncated.defined())
    ends = ends.logical_or(critic.truncated);
  if (ends.defined() && alive.defined()) ends = ends.logical_and(alive);

  at::Tensor costs = rollout.costs;
  if (rollout.final_cost.defined()) {
    // It may depend on every episode of the row, so it comes at the end of each.
    const at::Tensor yes = zero.eq(0);
    const at::Tensor earlier = ends.defined() ? ends : yes.logical_not().expand(costs.sizes());
    const at::Tensor last = at::cat({earlier.slice(0, 0, -1), yes.expand(1)});
    costs = costs.add(masked(rollout.final_cost, last.slice(0, 0, costs.size(0))));
  }
  at::Tensor next = zero;
  if (critic.bootstrap.defined() && costs.size(0) > 0) {
    next = critic.bootstrap.select(0, -1).to(zero.scalar_type());
    if (alive.defined()) next = masked(next, alive.select(0, -1));
  }
  next = next_of(guess, next);
  if (alive.defined()) {
    at::Tensor skips = next_of(dead, zero.ne(0));
    if (ends.defined()) skips = skips.logical_and(ends.logical_not());
    costs = sums_to_go(costs, skips);
    next = sums_to_go(next, skips);
  }
  if (critic.truncated.defined()) next = at::where(critic.truncated, critic.bootstrap, next);
  if (critic.terminated.defined()) next = next.masked_fill(critic.terminated, 0);

  const at::Tensor errors = masked(costs.add(next, critic.discount).sub(guess), alive);
  at::Tensor carry =
      physical_of(errors).new_full(errors.sizes(), critic.discount * critic.gae_lambda);
  if (ends.defined()) carry = at::where(ends, 0, carry);
  if (alive.defined()) carry = carry.where(alive, 1);
  Advantages advantages{sums_to_go(errors, carry), carry};
  if (value.requires_grad() && critic.loss_weight > 0) {
    // The target is `guess` plus the advantage.
    const at::Tensor change = value.sub(guess);
    advantages.loss = change.mul(change.sub(advantages.values, 2)).sum().mul(critic.loss_weight);
  }
  return advantages;
}

}  // namespace aleator::internal
