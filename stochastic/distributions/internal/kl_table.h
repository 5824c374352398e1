// The built-in KL formulas.
#pragma once

#include <map>

#include "aleator/stochastic/distributions/kl_divergence.h"

namespace aleator::internal {

// A formula need not expand its result over the batch, or round it.
struct KlTable {
  template <class P, class Q, class Formula>
  void add(Formula formula) {
    formulas[{typeid(P), typeid(Q)}] = erase_kl<P, Q>(std::move(formula));
  }

  std::map<std::pair<std::type_index, std::type_index>, KlFormula> formulas;
};

void add_kl_within_families(KlTable& table);
void add_kl_across_families(KlTable& table);

}  // namespace aleator::internal
