// Note [Ancestry]
// A search that keeps a few candidates, a plate of lanes or a particle filter changes at each step
// what index i stands for. So each step has a plate of its own, whose index i continues index
// `parents[i]` of the step before. The plates form an ancestry of Note [Links].
//
// Parents [1, 1, 0]:  [x0, x1, x2] on the older plate -> [x1, x1, x0] on the newer.
#pragma once

#include "aleator/wrapper/tracked/interface/link.h"

namespace aleator::internal {

// How the indices of a plate come from those of an older one in its ancestry. Tracked vectors.
struct Descent {
  // For each newer index, the older one that it continues.
  at::Tensor parents;
  // For each older index, whether it was given up on the way, which `may_drop` judges; undefined
  // if none was.
  at::Tensor freed;
};

class Resampled : public Link {
 public:
  // Without `previous`, it starts an ancestry. A `previous` with no link is the first of one.
  Resampled(const std::optional<Plate>& previous, const Descent& descent);

  // Makes the plate of a link.
  static Plate plate(std::shared_ptr<const Resampled> link, PlateSpec spec);

  void check(Use use, const Plate& own, const Plate& other,
             std::string_view operation) const override;
  at::Tensor follow(const at::Tensor& t, const Plate& older, const Plate& own) const final;

 private:
  // What errors call the operation of following.
  virtual std::string_view name() const { return "beam search"; }
  // Throws unless nothing of `t` is lost with the `freed` indices of its plate `older`.
  virtual void may_drop(const at::Tensor& /*t*/, const Plate& /*older*/,
                        const at::Tensor& /*freed*/) const {}
  const Resampled& link_in_ancestry(const Plate& plate) const;
  Descent descent_from(int64_t generation) const;
  Descent descent_from(const Resampled& older) const;

  std::optional<Plate> previous_;
  // Stands in for the link of a first plate that has none.
  std::shared_ptr<const Resampled> first_;
  Descent descent_;
  int64_t generation_ = 0;
  // Two caches. Element k is the link k + 1 generations back, and the descent from there. And the
  // generation that a value last followed to from here, with the descent to there.
  mutable std::vector<std::pair<const Resampled*, Descent>> ancestors_;
  mutable std::pair<int64_t, Descent> followed_;
};

}  // namespace aleator::internal
