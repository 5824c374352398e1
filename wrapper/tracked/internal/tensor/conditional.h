// Note [Conditional plates]
// A value on a weighted plate normally has every plate that the weights vary over, so plates pile
// up along a chain. A value on a *conditional* plate need not: the weights are a table over the
// plate's *parents*, which only a mean brings in.
//
//   Plates a -> b -> c:  a value is [C], not [A, B, C]; c's weights are [B, C].
//
// A *merged* plate is a conditional one whose index is a function of its parents' indices. Its
// weights would be one-hot, so it keeps that function instead.
#pragma once

#include <mutex>

#include "aleator/wrapper/tracked/internal/tensor/dependence.h"

namespace aleator::internal {

struct Conditional {
  // What the weights vary over.
  PlateSet parents;
  // Every plate, other than conditional ones, for each index of which there is a separate choice.
  PlateSet context;
  // Tracked vectors: the weights before a mask took their gradient, and the logarithms of those.
  at::Tensor probabilities;
  at::Tensor log_probabilities;
  // For a merged plate only, in place of weights. Physical, over the parents.
  at::Tensor index;
  // Tracked. Where the choice counts; undefined for everywhere.
  at::Tensor mask;
  // Of a value on the plate, and of the weights.
  Dependence dependence;
  // The length of the longest chain of conditional plates above it.
  int64_t depth = 0;

  std::once_flag expanded;
  at::Tensor one_hot;
};

// Gives a new plate this state, and fills in its `depth`.
void make_conditional(const Plate& plate, std::shared_ptr<Conditional> conditional,
                      int64_t occurrence);

inline Conditional* conditional_of(const Plate& plate) { return state_of(plate).conditional.get(); }
inline bool is_conditional(const Plate& plate) { return conditional_of(plate) != nullptr; }
inline bool is_merged(const Plate& plate) {
  return is_conditional(plate) && conditional_of(plate)->index.defined();
}
// Whether it is conditional, or its weights vary over a plate of which this holds.
bool is_summed_out(const Plate& plate);

// The plates that the weights of `plate` vary over directly.
const PlateSet& parents_of(const Plate& plate);
// Whether they vary over `other`, directly or through conditional plates.
bool varies_over(const Plate& plate, const Plate& other);
// Of some summed-out plates, one that no other varies over, and that brings in the fewest parents.
// Between equals the deepest, which keeps chains that were drawn one after another in step.
const Plate& best_to_average(const PlateSet& plates);
// These plates and their contexts.
PlateSet with_contexts(PlateSet plates);

// Throws if a plate that was merged is here beside one that came of that merge.
void check_merges(const PlateSet& plates, std::string_view operation);
// That, and `check_size`: throws if an operator's result may not have these plates.
inline void check_plates(const Dependence& dependence, const PlateSet& plates,
                         std::string_view operation) {
  if (plates.size() > 1) check_merges(plates, operation);
  dependence.check_size(plates, operation);
}

}  // namespace aleator::internal
