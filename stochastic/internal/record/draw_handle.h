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
  // Of the value and the parameters.
  Dependence dependence;
  at::Tensor log_prob;
  std::shared_ptr<const Distribution> distribution;
  // The parameters' versions, added up.
  int64_t versions = 0;
};

// Throws, naming the operation, unless `value` came from this owner.
const DrawHandle& handle_of(const at::Tensor& value, const DrawOwner& owner,
                            std::string_view operation);

}  // namespace aleator::internal
