// The links of conditional plates, which Note [Links] describes: that of a marginalized draw, and
// that of a merged state. A *merged* plate's index is a function of its parents' indices. Its
// weights would be one-hot, so it keeps that function instead.
#pragma once

#include <mutex>

#include "aleator/wrapper/tracked/interface/link.h"

namespace aleator::internal {

class Conditional final : public Link {
 public:
  // `plates` are all those for each index of which there is a separate choice.
  Conditional(const PlateSet& parents, const PlateSet& plates);

  void check(Use use, const Plate& own, const Plate& other,
             std::string_view operation) const override;
  const at::Tensor& weights(const Plate& own) const override;
  at::Tensor mean(const at::Tensor& t, const Plate& own, std::string_view operation) const override;
  bool may_descend_from(const Link& older) const override;

  // A tracked vector: the logarithms of the weights.
  at::Tensor log_probabilities;
  // Whether a weight that is exactly 0 can have a derivative, which its logarithm would lose.
  bool may_be_zero = false;
  // Whether the model has said that the plates of data which it lacks share the choice.
  bool is_shared_on_purpose = false;
  // For a merged plate only, in place of weights. Physical, over the parents.
  at::Tensor index;
  // Tracked. Where the choice counts; undefined for everywhere.
  at::Tensor mask;
  // Of a value on the plate, and of the weights. A draw's source is newer than its plate, so the
  // graph fills this in, once, before the model has the value.
  mutable Dependence dependence;
  // The id of the first plate that a `merge` made of this one, or 0. It bounds a search.
  mutable std::atomic<uint64_t> first_merge = 0;

 private:
  mutable std::once_flag expanded_;
  mutable at::Tensor one_hot_;
};

// Null for any other plate.
inline const Conditional* conditional_of(const Plate& plate) {
  return is_conditional(plate) ? static_cast<const Conditional*>(link_of(plate)) : nullptr;
}
inline bool is_merged(const Plate& plate) {
  return is_conditional(plate) && conditional_of(plate)->index.defined();
}

}  // namespace aleator::internal
