#include "aleator/wrapper/tracked/interface/source_set.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "aleator/wrapper/tracked/plate.h"

namespace aleator::internal {
namespace {

// An owned source's id is a 1, its owner's number, and its index. The shape of a trie, and so the
// rounding of a sum over it, then does not depend on what else the process has done.
constexpr int kIndexBits = 26;
constexpr uint64_t kOwnedBit = uint64_t{1} << 63;

// Keys for `remembered`. Mixing adds the id of its plate.
enum SetOperation : uint8_t { kUnion, kDifference, kMixing };

const SourceSet kNoSources;

// Reuses `like` if it has these halves.
SourceSet joined(SourceSet older, SourceSet newer, const SourceSet& like) {
  if (!older || !newer) return older ? std::move(older) : std::move(newer);
  if (like->older == older && like->newer == newer) return like;
  SourceSet node = c10::make_intrusive<SourceNode>();
  node->id = newer->id;
  node->owned_time = std::max(older->owned_time, newer->owned_time);
  node->level = std::bit_width(older->id ^ newer->id);
  node->any_mixed = older->any_mixed || newer->any_mixed;
  node->any_random = older->any_random || newer->any_random;
  node->older = std::move(older);
  node->newer = std::move(newer);
  return node;
}

// The sources of `set` with a 0, and with a 1, in bit `level - 1` of their ids.
std::pair<const SourceSet&, const SourceSet&> halves(const SourceSet& set, int level) {
  if (set->level == level) return {set->older, set->newer};
  if ((set->id >> (level - 1) & 1) == 0) return {set, kNoSources};
  return {kNoSources, set};
}

SourceSet with_marks(const SourceSet& leaf, c10::ArrayRef<uint64_t> marks) {
  const Source& source = newest_source(leaf);
  if (std::ranges::includes(source.mixed, marks)) return leaf;
  auto marked = c10::make_intrusive<Source>(source);
  marked->any_mixed = true;
  marked->mixed.clear();
  std::ranges::set_union(source.mixed, marks, std::back_inserter(marked->mixed));
  return marked;
}

// The owner of the newest source of `whole` remembers the results.
template <SetOperation kOperation>
SourceSet combine(const SourceSet& a, const SourceSet& b, const SourceSet& whole) {
  constexpr bool kUnites = kOperation == kUnion;
  if (!a || !b) return a || !kUnites ? a : b;
  if (a == b) return kUnites ? a : kNoSources;
  const int level = std::max({a->level, b->level, static_cast<int>(std::bit_width(a->id ^ b->id))});
  if (level == 0) {
    if (!kUnites) return {};
    const auto& marks = newest_source(a).mixed;
    const SourceSet marked = with_marks(b, marks);
    return newest_source(marked).mixed == marks ? a : marked;
  }
  const auto [a_older, a_newer] = halves(a, level);
  const auto [b_older, b_newer] = halves(b, level);
  const auto compute = [&] {
    SourceSet older = combine<kOperation>(a_older, b_older, whole);
    SourceSet newer = combine<kOperation>(a_newer, b_newer, whole);
    const bool is_a = older == a_older && newer == a_newer;
    return joined(std::move(older), std::move(newer), is_a ? a : b);
  };
  // Only work that goes down both halves can add up to more than a path.
  const bool forks = a->level == b->level && a->level == level && a_older != b_older &&
                     a_newer != b_newer && whole->has_owner();
  return forks ? newest_source(whole).owner->remembered(a, b, kOperation, compute) : compute();
}

}  // namespace

SourceFamily::SourceFamily() {
  static std::atomic<uint64_t> owners = 0;
  first_id_ = kOwnedBit | owners.fetch_add(1, std::memory_order_relaxed) << kIndexBits;
}

SourceSet SourceFamily::remembered(const SourceSet& a, const SourceSet& b, uint64_t operation,
                                   c10::function_ref<SourceSet()> compute) {
  std::tuple key(a, b, operation);
  std::unique_lock lock(mutex_);
  if (const auto found = results_.find(key); found != results_.end()) return found->second;
  lock.unlock();
  SourceSet result = compute();
  lock.lock();
  if (remembers_) results_.emplace(std::move(key), result);
  return result;
}

void SourceFamily::forget_results() {
  // A source may hold autograd's nodes, and freeing those may wait for Python's lock.
  decltype(results_) freed_unlocked;
  const std::lock_guard lock(mutex_);
  remembers_ = false;
  results_.swap(freed_unlocked);
}

SourceSet make_source(std::string label, std::shared_ptr<SourceFamily> owner, size_t index) {
  return make_source(c10::make_intrusive<Source>(), std::move(label), std::move(owner), index);
}

SourceSet make_source(c10::intrusive_ptr<Source> source, std::string label,
                      std::shared_ptr<SourceFamily> owner, size_t index) {
  TORCH_CHECK(index >> kIndexBits == 0, "'", label, "': one graph can hold ", 1 << kIndexBits,
              " sources; make a new graph for each step");
  source->id = owner ? owner->first_id() + index : next_id();
  source->owned_time = owner ? next_id() : 0;
  source->label = std::move(label);
  source->owner = std::move(owner);
  source->index = index;
  return source;
}

SourceSet unite(const SourceSet& a, const SourceSet& b) {
  return combine<kUnion>(a, b, a && a->has_owner() ? a : b);
}

SourceSet subtract(const SourceSet& a, const SourceSet& b) { return combine<kDifference>(a, b, a); }

SourceSet mixed_along(const SourceSet& set, uint64_t ancestry) {
  if (!set || set->owned_time < ancestry) return set;
  if (set->is_leaf()) return with_marks(set, ancestry);
  return newest_source(set).owner->remembered(set, {}, kMixing + ancestry, [&] {
    return joined(mixed_along(set->older, ancestry), mixed_along(set->newer, ancestry), set);
  });
}

bool contains(const SourceSet& set, uint64_t id) {
  const SourceNode* node = set.get();
  while (node != nullptr && !node->is_leaf())
    node = (id <= node->older->id ? node->older : node->newer).get();
  return node != nullptr && node->id == id;
}

const Source& newest_source(const SourceSet& set) {
  const SourceNode* node = set.get();
  while (!node->is_leaf()) node = node->newer.get();
  return static_cast<const Source&>(*node);
}

const SourceSet& without_tags(const SourceSet& set) {
  if (!set || !set->has_owner()) return kNoSources;
  return set->is_leaf() || set->older->has_owner() ? set : set->newer;
}

void for_each_owner(const SourceSet& set, c10::function_ref<void(const Source&)> visit) {
  if (!set || !set->has_owner()) return;
  if (set->level <= kIndexBits) return visit(newest_source(set));
  for_each_owner(set->newer, visit);
  for_each_owner(set->older, visit);
}

bool any_source(const SourceSet& set, c10::function_ref<bool(const Source&)> test) {
  if (!set || set->is_leaf()) return set && test(newest_source(set));
  return any_source(set->newer, test) || any_source(set->older, test);
}

void for_each_source(const SourceSet& set, c10::function_ref<void(const Source&)> visit,
                     std::unordered_set<SourceSet>* seen) {
  if (!set || (seen != nullptr && seen->contains(set))) return;
  if (set->is_leaf()) visit(newest_source(set));
  for_each_source(set->older, visit, seen);
  for_each_source(set->newer, visit, seen);
  // Afterwards, since `visit` may throw.
  if (seen != nullptr) seen->insert(set);
}

}  // namespace aleator::internal
