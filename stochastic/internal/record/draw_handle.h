// What the tensor that a draw returned keeps of that draw. The density is freed with the
// tensor or with the graph, whichever goes first.
#pragma once

#include "aleator/stochastic/internal/record/context.h"
#include "aleator/stochastic/site.h"

namespace aleator::internal {

struct DrawHandle {
  DrawHandle() = default;
  ~DrawHandle() { drop_density(); }
  DrawHandle(const DrawHandle&) = delete;
  DrawHandle& operator=(const DrawHandle&) = delete;

  // Takes the log-probability if the estimator computed it, and otherwise the distribution.
  void keep_density(const Site& site, const at::Tensor& drawn);
  void drop_density();
  // Of `value`, which has this handle. Without the score, it has a gradient through `value` alone.
  at::Tensor log_prob_of(const at::Tensor& value, bool without_score) const;

  const DrawOwner* owner = nullptr;
  // The draw's place among the records; none for a merged state.
  std::optional<size_t> index;
  std::optional<Plate> own_plate;
  // Whether the model gave no estimator.
  bool is_default = false;
  // Of the value and the parameters.
  Dependence dependence;
  at::Tensor log_prob;
  std::shared_ptr<const Distribution> distribution;
  // The parameters' versions, added up.
  int64_t versions = 0;
};

// A number that changes when a parameter is written to, even if it then moves to a copy with more
// plates.
int64_t versions_of(const Distribution& distribution);
// A draw with no gradient and no dependence, which its distribution still knows.
at::Tensor held_fixed(const Distribution& distribution, const at::Tensor& value);

// Throws, naming the operation, unless `value` came from this owner.
const DrawHandle& handle_of(const at::Tensor& value, const DrawOwner& owner,
                            std::string_view operation);

}  // namespace aleator::internal
