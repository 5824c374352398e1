// KL divergences in closed form. docs/distributions.md lists the pairs.
//
//   register_kl<Mine, Normal>([](const Mine& p, const Normal& q) { return ...; });
#pragma once

#include <typeindex>

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator {

// KL(p || q), for each member of their broadcast batch. Throws if no formula is registered.
at::Tensor kl_divergence(const Distribution& p, const Distribution& q);

namespace internal {

using KlFormula = std::function<at::Tensor(const Distribution&, const Distribution&)>;

void register_kl(std::type_index p, std::type_index q, KlFormula formula);

template <class P, class Q, class Formula>
KlFormula erase_kl(Formula formula) {
  return
      [formula = std::move(formula)](const Distribution& p, const Distribution& q) -> at::Tensor {
        return formula(static_cast<const P&>(p), static_cast<const Q&>(q));
      };
}

}  // namespace internal

// For exactly these types, since a subclass may change what the formula relies on. It replaces any
// earlier formula for them, for the whole process, and may be called from any thread.
template <std::derived_from<Distribution> P, std::derived_from<Distribution> Q, class Formula>
  requires std::is_invocable_r_v<at::Tensor, const Formula&, const P&, const Q&>
void register_kl(Formula formula) {
  internal::register_kl(typeid(P), typeid(Q), internal::erase_kl<P, Q>(std::move(formula)));
}

}  // namespace aleator
