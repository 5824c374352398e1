#include "aleator/stochastic/internal/objective/score_sums.h"

#include <bit>
#include <ranges>

namespace aleator::internal {

ScoreSums::Id ScoreSums::add(const SourceSet& sources) {
  // Enough for a model with a few costs in each step.
  constexpr size_t kMostRecent = 4;
  constexpr int64_t kMostPrefixes = 16;
  const SourceSet& draws = without_tags(sources);
  if (!draws) return 0;
  Prefixes prefixes = {{0, 0}};
  for (const auto& [earlier, theirs] : recent_) {
    const auto* end =
        std::ranges::lower_bound(theirs, first_difference(draws, *earlier), {}, &Prefix::last);
    if (end != theirs.begin() && end[-1].last > prefixes.back().last)
      prefixes.assign(theirs.begin(), end);
  }
  extend(prefixes, draws, /*is_newest=*/true);
  prefixes.erase(prefixes.begin(), prefixes.end() - std::min(std::ssize(prefixes), kMostPrefixes));
  recent_.emplace_front(&draws, prefixes);
  if (recent_.size() > kMostRecent) recent_.pop_back();
  return prefixes.back().sum;
}

// Adds the sources after the last prefix, from the oldest on. A set has a whole path of new nodes
// down its newest side, so only the blocks beside that path are added whole, and only large ones:
// (0 ... 15) ((16 17) 18) is summed as (((0 ... 15) 16) 17) 18.
void ScoreSums::extend(Prefixes& prefixes, const SourceSet& sources, bool is_newest) {
  constexpr int kSmallLevel = 3;
  const auto [last, sum] = prefixes.back();
  if (sources->id <= last) return;
  const bool is_all_new = std::cmp_greater(std::bit_width(sources->id ^ last), sources->level);
  if (sources->is_leaf() || (is_all_new && !is_newest && sources->level > kSmallLevel))
    return prefixes.push_back({sources->id, join(sum, add_block(sources))});
  extend(prefixes, sources->older, /*is_newest=*/false);
  extend(prefixes, sources->newer, is_newest);
}

// The two sets have the same sum over their sources with smaller ids than this. It stops early
// where they share too few nodes to tell in logarithmic time.
uint64_t ScoreSums::first_difference(const SourceSet& a, const SourceSet& b) {
  constexpr int kMostSteps = 200;
  // What is left of each, the oldest part last.
  c10::SmallVector<const SourceSet*, 16> first = {&a};
  c10::SmallVector<const SourceSet*, 16> second = {&b};
  uint64_t agreed = 0;
  for (int steps = 0; !first.empty() && !second.empty() && steps < kMostSteps; ++steps) {
    const SourceSet& x = *first.back();
    const SourceSet& y = *second.back();
    if (x == y || (x->is_leaf() && y->is_leaf())) {
      if (x != y && (x->id != y->id || add_block(x) != add_block(y))) break;
      agreed = x->id;
      first.pop_back();
      second.pop_back();
      continue;
    }
    auto& larger = x->level >= y->level ? first : second;
    const SourceSet& whole = *larger.pop_back_val();
    larger.append({&whole->newer, &whole->older});
  }
  return agreed + 1;
}

ScoreSums::Id ScoreSums::add_block(const SourceSet& sources) {
  if (sources->is_leaf()) return add_leaf(newest_source(sources));
  if (const auto known = blocks_.find(sources.get()); known != blocks_.end()) return known->second;
  const Id older = add_block(sources->older);
  const Id sum = join(older, add_block(sources->newer));
  return blocks_[sources.get()] = sum;
}

ScoreSums::Id ScoreSums::add_leaf(const Source& source) {
  const DrawRecord& draw = (*draws_)[source.index];
  if (!draw.is_scored()) return 0;
  if (draw.is_inner_for(source)) return 0;
  std::vector<Plate> mixed;
  for (const Plate& plate : std::views::reverse(draw.plates)) {
    if (plate != draw.time && is_mixed(source, plate)) mixed.push_back(plate);
  }
  const bool spans_time = draw.time && is_mixed(source, *draw.time);
  auto& leaves = leaves_[source.index];
  for (const Leaf& known : leaves) {
    if (known.mixed == mixed && known.spans_time == spans_time) return known.id;
  }
  PlateSet plates = spans_time ? draw.plates.without(*draw.time) : draw.plates;
  for (const Plate& plate : mixed) plates = plates.without(plate);
  return leaves.emplace_back(Leaf{append(0, 0, plates), std::move(mixed), spans_time}).id;
}

ScoreSums::Id ScoreSums::join(Id older, Id newer) {
  if (older == 0 || newer == 0) return older + newer;
  const auto [place, is_new] = joins_.try_emplace({older, newer});
  if (is_new) {
    PlateSet both = plates(older);
    both.add(plates(newer), "surrogate");
    place->second = append(older, newer, both);
  }
  return place->second;
}

ScoreSums::Id ScoreSums::append(Id older, Id newer, const PlateSet& plates) {
  if (plates != plate_sets_.back()) plate_sets_.push_back(plates);
  sums_.push_back({older, newer, static_cast<uint32_t>(plate_sets_.size() - 1)});
  return sums_.size() - 1;
}

}  // namespace aleator::internal
