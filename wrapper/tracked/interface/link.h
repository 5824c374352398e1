// Note [Links]
// A plate may have a link, which says how its indices come from those of earlier plates. Tracked
// tensors know two ways in which that can be, and leave the rest to the link.
//
// - Plates form an *ancestry* if each replaces the one before. No value has two plates of one
//   ancestry: where they meet in an operator, the older value *follows* the link to the newer.
// - A value on a weighted plate normally has every plate that the weights vary over, so plates pile
//   up along a chain. A value on a *conditional* plate need not: the weights are a table over the
//   plate's *parents*, which only a mean brings in.
//   Plates a -> b -> c:  a value is [C], not [A, B, C]; c's weights are [B, C].
#pragma once

#include "aleator/dispatch/call.h"
#include "aleator/wrapper/tracked/interface/dependence.h"

namespace aleator::internal {

class Link {
 public:
  struct Table {
    PlateSet parents;
    // Every plate, other than conditional ones, for each index of which there is a separate choice.
    PlateSet context;
    // The length of the longest chain of conditional plates above this one.
    int64_t depth = 0;
  };
  // What a program may try with the linked plate.
  enum class Use : uint8_t {
    // Reading one number, or giving the value to a function with memory.
    kRead,
    kRemember,
    // The rest involve another plate: reducing one that this plate's weights vary over; meeting an
    // ancestor whose value cannot follow; and meeting any other in a result.
    kReduceParent,
    kMeetAncestor,
    kMeet
  };

  virtual ~Link() = default;

  // Throws a Refusal if the link forbids this use of its `own` plate, or can explain why it fails.
  virtual void check(Use use, const Plate& own, const Plate& other,
                     std::string_view operation) const = 0;

  // For an ancestry: `t`, which has the plate `older`, on the link's own plate instead.
  virtual at::Tensor follow(const at::Tensor& t, const Plate& /*older*/,
                            const Plate& /*own*/) const {
    return t;
  }
  // Serves a random operator, if the link `shares_noise`. `run` gives each index noise of its own.
  virtual Values run_random(const Call& /*call*/, const PlateSet& /*plates*/,
                            c10::function_ref<Values()> run) const {
    return run();
  }

  // For a conditional plate: its weights; the mean over it; and a quick test that may say true of a
  // plate that is not above it, but never false of one that is.
  virtual const at::Tensor& weights(const Plate& own) const { return state_of(own).weights; }
  virtual at::Tensor mean(const at::Tensor& t, const Plate& /*own*/,
                          std::string_view /*operation*/) const {
    return t;
  }
  virtual bool may_descend_from(const Link& /*older*/) const { return true; }

  // Only a conditional plate has a table.
  std::optional<Table> table;
  bool shares_noise = false;
};

inline const Link* link_of(const Plate& plate) { return state_of(plate).link.get(); }
inline bool shares_noise(const Plate& plate) {
  return link_of(plate) != nullptr && link_of(plate)->shares_noise;
}
inline bool has_ancestor(const Plate& plate) { return state_of(plate).ancestry != plate.id(); }
inline bool is_conditional(const Plate& plate) {
  return link_of(plate) != nullptr && link_of(plate)->table;
}
// Whether it is conditional, or its weights vary over a plate of which this holds.
bool is_summed_out(const Plate& plate);

// The plates that the weights of `plate` vary over directly.
const PlateSet& parents_of(const Plate& plate);
// Whether they vary over `other`, directly or through conditional plates.
bool varies_over(const Plate& plate, const Plate& other);
// One of `plates` whose weights vary over `plate`, or null.
inline const Plate* weighted_over(const PlateSet& plates, const Plate& plate) {
  return plates.find([&](const Plate& other) { return varies_over(other, plate); });
}
// The first to pass the test, of `plate` and the summed-out plates above it from the id `oldest`
// on.
const Plate* find_above(const Plate& plate, uint64_t oldest,
                        c10::function_ref<bool(const Plate&)> test);
// Of some summed-out plates, one that no other varies over, and that brings in the fewest parents.
// Between equals the deepest, which keeps chains that were drawn one after another in step.
const Plate& best_to_average(const PlateSet& plates);
// These plates and their contexts.
PlateSet with_contexts(PlateSet plates);

// These plates, with each plate of samples that its owner has since resampled brought up to date.
// Noise is drawn on those, or the children of one particle would never come to differ.
PlateSet present(const PlateSet& plates);

// Lets the link of each of the plates refuse the use.
void check_links(Link::Use use, const PlateSet& plates, std::string_view operation);
// Throws if an operator's result may not have these plates, by their links or by their size.
inline void check_plates(const Dependence& dependence, const PlateSet& plates,
                         std::string_view operation) {
  if (plates.size() > 1) check_links(Link::Use::kMeet, plates, operation);
  dependence.check_size(plates, operation);
}

}  // namespace aleator::internal
