// Kullback-Leibler divergences in closed form.
#pragma once

#include "aleator/stochastic/distributions/internal/kl_table.h"

namespace aleator {

// Returns `KL(p || q)` in nats, for each member of the broadcast batch of `p` and `q`. There is a
// formula for every pair of families that torch has one for, and for `Weibull` to `Weibull`.
//
// Throws `c10::NotImplementedError` if no formula is known for the pair, and `c10::Error` if the
// event shapes differ or the batch shapes do not broadcast.
//
// Example:
//
//   at::Tensor kl = kl_divergence(Normal(at::randn({3}), 0.5), Normal(0.0, 1.0));  // [3]
at::Tensor kl_divergence(const Distribution& p, const Distribution& q);

namespace internal {

void register_kl(std::type_index p, std::type_index q, KlFormula formula);

}  // namespace internal

// Makes `formula` what `kl_divergence` uses from a `P` to a `Q`. It takes the two distributions,
// and returns a tensor that expands to their broadcast batch shape.
//
// It serves exactly these types, since a subclass may change what the formula relies on. It
// replaces any earlier formula for them, for the whole process. Any thread may call this.
//
// Example:
//
//   register_kl<HalfNormal, Exponential>([](const HalfNormal& p, const Exponential& q) {
//     return q.rate() * p.mean() - q.rate().log() - p.entropy();
//   });
template <std::derived_from<Distribution> P, std::derived_from<Distribution> Q, class Formula>
  requires std::is_invocable_r_v<at::Tensor, const Formula&, const P&, const Q&>
void register_kl(Formula formula) {
  internal::register_kl(typeid(P), typeid(Q), internal::erase_kl<P, Q>(std::move(formula)));
}

}  // namespace aleator
