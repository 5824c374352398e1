// Which draws each cost credits.
//
// Pair by pair, that is quadratic in a chain. But the lists of Note [Dependence] share their tails,
// so they form a tree: scores are summed once from its root outwards, and costs once from its
// leaves inwards.
#pragma once

#include "aleator/stochastic/records.h"

namespace aleator::internal {

// One draw, mixed in one way, after the draws on the path to the root.
struct Branch {
  size_t parent = 0;
  size_t draw = 0;
  std::vector<Plate> mixed;
  // The draw's plates but `mixed`; and those of the whole path.
  PlateSet own_plates;
  PlateSet plates;
  // The costs that depend on exactly the path's draws.
  c10::SmallVector<size_t, 2> costs;
};

// A parent comes before its children. The first is the root, which has no draw. Draws that need no
// credit are left out.
std::vector<Branch> credit_tree(const std::vector<DrawRecord>& draws,
                                const std::vector<CostRecord>& costs);

}  // namespace aleator::internal
