// KL formulas, by the types of their two distributions.
#pragma once

#include <map>
#include <typeindex>

#include "aleator/stochastic/distributions/distribution.h"

namespace aleator::internal {

using KlFormula = std::function<at::Tensor(const Distribution&, const Distribution&)>;

template <class P, class Q, class Formula>
KlFormula erase_kl(Formula formula) {
  return
      [formula = std::move(formula)](const Distribution& p, const Distribution& q) -> at::Tensor {
        return formula(static_cast<const P&>(p), static_cast<const Q&>(q));
      };
}

// A formula need not expand its result over the batch, or round it.
struct KlTable {
  template <class P, class Q, class Formula>
  void add(Formula formula) {
    formulas[{typeid(P), typeid(Q)}] = erase_kl<P, Q>(std::move(formula));
  }

  std::map<std::pair<std::type_index, std::type_index>, KlFormula> formulas;
};

// The built-in formulas.
void add_kl_within_families(KlTable& table);
void add_kl_across_families(KlTable& table);

}  // namespace aleator::internal
