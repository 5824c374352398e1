// Which draws each cost depends on, as sums of their scores.
//
// Listed pair by pair, that is quadratic in a chain. But the sets of Note [Source sets] share their
// halves, so their sums form one small graph: scores add up from its leaves, and costs flow back to
// the leaves along the same edges. Two halves have no draw in common, so none is counted twice.
//
// Along a chain, each cost's sum starts from one that a cost before it has, and adds the newest
// draws. Costs then flow back as a running total: one addition a step, in a loop that can be
// rolled.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "aleator/stochastic/internal/record/record.h"

namespace aleator::internal {

class ScoreSums {
 public:
  // A sum's parts come before it. Number 0 is the empty sum.
  using Id = uint32_t;
  struct Sum {
    // Both 0 in a leaf.
    Id older;
    Id newer;
    uint32_t plate_set;
  };
  // The score of one draw, summed over the plates that were mixed, newest first.
  struct Leaf {
    Id id;
    std::vector<Plate> mixed;
    // Whether the draw's `time` was mixed too; `mixed` leaves it out. If not, the score at each
    // step is summed over the steps up to it.
    bool spans_time;
  };

  explicit ScoreSums(const std::vector<DrawRecord>& draws)
      : draws_(&draws), leaves_(draws.size()) {}

  // The sum over those of the sources that have a score or a correction, but for the inner draws of
  // Note [Expectations]. They must outlive this.
  Id add(const SourceSet& sources);

  const std::vector<Sum>& sums() const { return sums_; }
  const PlateSet& plates(Id id) const { return plate_sets_[sums_[id].plate_set]; }
  c10::ArrayRef<Leaf> leaves(size_t draw) const { return leaves_[draw]; }

 private:
  // The sum over a set's sources up to the one with the id `last`.
  struct Prefix {
    uint64_t last;
    Id sum;
  };
  // The longest few, the shortest first.
  using Prefixes = c10::SmallVector<Prefix, 16>;

  void extend(Prefixes& prefixes, const SourceSet& sources, bool is_newest);
  uint64_t first_difference(const SourceSet& a, const SourceSet& b);
  Id add_block(const SourceSet& sources);
  Id add_leaf(const Source& source);
  Id join(Id older, Id newer);
  Id append(Id older, Id newer, const PlateSet& plates);

  const std::vector<DrawRecord>* draws_;
  std::vector<Sum> sums_ = {Sum{}};
  std::vector<PlateSet> plate_sets_ = {PlateSet()};
  std::vector<c10::SmallVector<Leaf, 1>> leaves_;
  absl::flat_hash_map<const SourceNode*, Id> blocks_;
  absl::flat_hash_map<std::pair<Id, Id>, Id> joins_;
  // The last few sets that were added, the latest first.
  std::deque<std::pair<const SourceSet*, Prefixes>> recent_;
};

}  // namespace aleator::internal
