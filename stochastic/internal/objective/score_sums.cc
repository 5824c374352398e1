#include "aleator/stochastic/internal/objective/score_sums.h"

#include <ranges>

namespace aleator::internal {

// Along a chain, each set has a whole path of new nodes down its newest side. Adding up the blocks
// beside that path from the oldest instead, a set shares all but one sum with an earlier set:
// (0 1 2 3) ((4 5) 6) is summed as ((0 1 2 3) (4 5)) 6.
ScoreSums::Id ScoreSums::add(const SourceSet& sources) {
  const SourceSet* rest = &without_tags(sources);
  if (!*rest) return 0;
  Id sum = 0;
  for (; !(*rest)->is_leaf(); rest = &(*rest)->newer) sum = join(sum, add_block((*rest)->older));
  return join(sum, add_block(*rest));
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
