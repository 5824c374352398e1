#include "aleator/stochastic/distributions/kl_divergence.h"

#include "aleator/stochastic/distributions/bernoulli.h"
#include "aleator/stochastic/distributions/normal.h"
#include "aleator/stochastic/distributions/numerics.h"
#include "aleator/stochastic/distributions/one_hot_categorical.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator {
namespace {

using internal::weigh;

at::Tensor formula(const Normal& p, const Normal& q) {
  const at::Tensor ratio = p.scale().div(q.scale());
  const at::Tensor shift = p.loc().sub(q.loc()).div(q.scale());
  return ratio.square().add(shift.square()).sub(1).mul(0.5).sub(ratio.log());
}

at::Tensor formula(const Bernoulli& p, const Bernoulli& q) {
  return weigh(p.probs(), p.log_prob_of_one().sub(q.log_prob_of_one()))
      .add(weigh(p.prob_of_zero(), p.log_prob_of_zero().sub(q.log_prob_of_zero())));
}

at::Tensor formula(const Categorical& p, const Categorical& q) {
  TORCH_CHECK(p.classes() == q.classes(), "kl_divergence: p and q must have the same number of ",
              "classes, but have ", p.classes(), " and ", q.classes());
  return weigh(p.probs(), p.logits().sub(q.logits())).sum(-1);
}

at::Tensor formula(const OneHotCategorical& p, const OneHotCategorical& q) {
  return formula(p.categorical(), q.categorical());
}

// Exact types, because a subclass may have changed what the formula relies on.
template <class Family>
bool try_formula(const Distribution& p, const Distribution& q, at::Tensor& result) {
  if (typeid(p) != typeid(Family) || typeid(q) != typeid(Family)) return false;
  result = formula(static_cast<const Family&>(p), static_cast<const Family&>(q));
  return true;
}

}  // namespace

at::Tensor kl_divergence(const Distribution& p, const Distribution& q) {
  TORCH_CHECK(internal::broadcast(p.batch_shape(), q.batch_shape()),
              "kl_divergence: the batch shapes of p and q must broadcast, but are ",
              p.batch_shape(), " and ", q.batch_shape());
  at::Tensor result;
  TORCH_CHECK(try_formula<Normal>(p, q, result) || try_formula<Bernoulli>(p, q, result) ||
                  try_formula<Categorical>(p, q, result) ||
                  try_formula<OneHotCategorical>(p, q, result),
              "kl_divergence: no closed form is known from ", p.name(), " to ", q.name(),
              "; estimate it as p.log_prob(z) - q.log_prob(z), with z drawn from p");
  return result;
}

}  // namespace aleator
