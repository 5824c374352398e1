// Note [Source sets]
// A *source* is something that values can depend on: a tag, or one of the numbered sources of an
// *owner*. A set of them is an immutable binary trie over their ids, a Patricia tree, which shares
// all but a path with the sets it came from. A set's two halves are disjoint sets themselves, so a
// sum over it can reuse the sums over them, and counts each source once.
//
//   {0, 1, 2, 3, 4} = ((0 1) (2 3)) 4        {0, 1, 2, 3, 5} = ((0 1) (2 3)) 5
//                     `--- shared --'                          `--- shared --'
//
// Operations skip the subtrees that their operands share, and the owner remembers the results for
// those that differ. So a step of a long computation takes time logarithmic in its length, in
// whatever order its sources meet. Sets of tags alone have no owner to remember them.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>
#include <c10/util/intrusive_ptr.h>

#include <memory>
#include <mutex>
#include <string>
#include <unordered_set>

namespace aleator::internal {

struct SourceNode;
// Null if it is empty.
using SourceSet = c10::intrusive_ptr<SourceNode>;

struct SourceNode : c10::intrusive_ptr_target {
  bool is_leaf() const { return level == 0; }
  bool has_owner() const { return owned_time > 0; }

  // The largest among its sources. An owner's ids are consecutive, and above those of all tags.
  uint64_t id = 0;
  // By `next_id`, when its newest source that has an owner was made; 0 if there is none.
  uint64_t owned_time = 0;
  // Its sources' ids agree in all but this many low bits, the highest of which parts the halves.
  int level = 0;
  // Whether any of its sources is mixed along a plate.
  bool any_mixed = false;
  // Whether any of them stands for a random choice, which a tag or an exact sum does not.
  bool any_random = false;
  SourceSet older;
  SourceSet newer;
};

// The part of an owner that sets need: its range of ids, and the results that it remembers.
class SourceFamily {
 public:
  SourceFamily();
  virtual ~SourceFamily() = default;

  uint64_t first_id() const { return first_id_; }
  SourceSet remembered(const SourceSet& a, const SourceSet& b, uint64_t operation,
                       c10::function_ref<SourceSet()> compute);

 protected:
  // The results hold sources, which hold their owner. This breaks that cycle, for good.
  void forget_results();

 private:
  uint64_t first_id_;
  std::mutex mutex_;
  bool remembers_ = true;
  absl::flat_hash_map<std::tuple<SourceSet, SourceSet, uint64_t>, SourceSet> results_;
};

// A leaf. Two with one id are the same source, mixed in different ways.
struct Source : SourceNode {
  std::string label;
  // Null for a tag.
  std::shared_ptr<SourceFamily> owner;
  size_t index = 0;
  // Whether it is no tag of the user's, but the mark that a plate was reduced.
  bool is_mark = false;
  // The ancestries of the plates that were reduced on the way from it. See Note [Dependence].
  c10::SmallVector<uint64_t, 2> mixed;
};

// `index` must be new for this owner.
SourceSet make_source(std::string label, std::shared_ptr<SourceFamily> owner = {},
                      size_t index = 0);
// The same, for an object of a subclass.
SourceSet make_source(c10::intrusive_ptr<Source> source, std::string label,
                      std::shared_ptr<SourceFamily> owner, size_t index);

SourceSet unite(const SourceSet& a, const SourceSet& b);
SourceSet subtract(const SourceSet& a, const SourceSet& b);
// Marks as mixed each source that has an owner and is newer than the plate with this id.
SourceSet mixed_along(const SourceSet& set, uint64_t ancestry);

bool contains(const SourceSet& set, uint64_t id);
inline bool contains(const SourceSet& set, const Source& source) {
  return contains(set, source.id);
}
// Of a set that is not empty. It has an owner if any source does.
const Source& newest_source(const SourceSet& set);
const SourceSet& without_tags(const SourceSet& set);
// Visits one source of each owner.
void for_each_owner(const SourceSet& set, c10::function_ref<void(const Source&)> visit);
// Newest first, until one passes.
bool any_source(const SourceSet& set, c10::function_ref<bool(const Source&)> test);
// Oldest first. With `seen`, it skips what earlier calls have visited.
void for_each_source(const SourceSet& set, c10::function_ref<void(const Source&)> visit,
                     std::unordered_set<SourceSet>* seen = nullptr);

}  // namespace aleator::internal
