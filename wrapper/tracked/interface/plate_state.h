// What the copies of one `Plate` share. None of it changes once the plate is made.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>

namespace aleator::internal {

class Link;
class SourceOwner;

enum class Role : uint8_t {
  // The indices are parts of a whole: data, or time steps.
  kData,
  kTime,
  // The indices are alternatives, of equal weight: samples or particles.
  kSamples,
  // Samples whose `logsumexp` starts a form of Note [Linear forms].
  kBound,
  // Weighted alternatives, whose number the user did not choose. Such plates may share a name.
  kOutcomes
};

struct PlateSpec {
  std::string name;
  int64_t size = 0;
  Role role = Role::kData;
  at::Tensor weights;
  // See Note [Links]. Null for a plate that stands alone.
  std::shared_ptr<const Link> link;
  // Whoever made the plate for its own sources, if anyone did.
  std::weak_ptr<SourceOwner> owner;
  // The id of the first plate of its ancestry, or 0 to start one.
  uint64_t ancestry = 0;
  // How many namesakes came before it, for errors.
  int64_t occurrence = 0;
  // What every index weighs, for a minibatch or an ordered plate's default; otherwise 0.
  double common_weight = 0;
  std::optional<int64_t> total;
  // Made by `independent` from a name, so the user holds no Plate to tell it from a namesake.
  bool anonymous = false;
};

struct PlateState final : c10::intrusive_ptr_target, PlateSpec {
  explicit PlateState(PlateSpec spec);
  ~PlateState() override;

  uint64_t id;
  // A cache for `is_summed_out`; negative until it is known.
  mutable std::atomic<int8_t> has_summed_out_parent = -1;
};

}  // namespace aleator::internal
