// What the copies of one `Plate` share.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

namespace aleator {
class Plate;
}

namespace aleator::internal {

struct Conditional;

// How the indices of a plate come from those of an older one in its ancestry. Tracked vectors.
struct Descent {
  // For each newer index, the older one that it continues.
  at::Tensor parents;
  // For each older lane, whether a merge on the way freed it; undefined if there was no merge.
  at::Tensor freed;
};

struct PlateState : c10::intrusive_ptr_target {
  ~PlateState() override;

  std::string name;
  int64_t size = 0;
  uint64_t id = 0;
  at::Tensor weights;
  bool ordered = false;
  // What every index weighs, for a minibatch or an ordered plate's default; otherwise 0.
  double common_weight = 0;
  std::optional<int64_t> total;
  // Made by `independent` from a name, so the user holds no Plate to tell it from a namesake.
  bool anonymous = false;
  // Whether `independent` has hidden a batch under it.
  std::atomic<bool> of_data = false;
  // Whether its indices are alternatives, as samples and particles are, and not parts of a whole.
  std::atomic<bool> of_samples = false;
  // Whether an estimator made it, of a size that the user did not choose.
  bool of_outcomes = false;
  // Whether a `logsumexp` has been taken over it; and whether one starts a form of Note [Linear
  // forms].
  std::atomic<bool> exponentiated = false;
  bool wants_slopes = false;

  // See Note [Conditional plates]. Null for any other plate.
  std::shared_ptr<Conditional> conditional;
  // How many namesakes came before a conditional plate, for errors.
  int64_t occurrence = 0;
  // For a merged plate.
  const at::Tensor& (*weights_on_demand)(const Plate& plate) = nullptr;
  // A cache for `is_summed_out`; negative until it is known.
  std::atomic<int8_t> has_summed_out_parent = -1;
  // The id of the first plate that a `merge` made of this one, or 0.
  std::atomic<uint64_t> merged_into = 0;

  // See Note [Lanes]; and what the estimator that made them keeps, while its graph lasts.
  bool of_lanes = false;
  std::weak_ptr<void> reservoir;

  // The rest are Note [Ancestry]. `ancestry` is the id of the first plate in it.
  uint64_t ancestry = 0;
  int64_t generation = 0;
  c10::intrusive_ptr<PlateState> previous;
  Descent descent;
  // Two caches. Element k is the plate k + 1 generations back, and the descent from there. And the
  // generation that a value last followed to from here, with the descent to there.
  std::vector<std::pair<const PlateState*, Descent>> ancestors;
  std::pair<int64_t, Descent> followed;
};

}  // namespace aleator::internal
