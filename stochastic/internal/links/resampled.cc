#include "aleator/stochastic/internal/links/resampled.h"

#include <c10/core/InferenceMode.h>

#include <mutex>

#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

constinit std::mutex descents_mutex;

// A thread takes a cache out while it uses it, so that no operator runs under the lock.
template <class Cache>
Cache exchange_cache(Cache& cache, Cache other = {}) {
  const std::lock_guard lock(descents_mutex);
  return std::exchange(cache, std::move(other));
}

Descent composed(const Descent& first, const Descent& second) {
  const c10::InferenceMode usable_in_training(false);
  Descent both{first.parents.gather(0, second.parents), first.freed};
  if (!second.freed.defined()) return both;
  // A lane that restarted in between is no longer the older one.
  const at::Tensor later = second.freed.logical_and(first.parents);
  both.freed = first.freed.defined() ? first.freed.logical_or(later) : later;
  return both;
}

}  // namespace

Resampled::Resampled(const std::optional<Plate>& previous, const Descent& descent)
    : previous_(previous) {
  if (!previous) return;
  first_ = link_of(*previous) != nullptr ? link_in_ancestry(*previous).first_
                                         : std::make_shared<Resampled>(std::nullopt, Descent());
  const Resampled& before = link_in_ancestry(*previous);
  generation_ = before.generation_ + 1;
  exchange_cache(before.ancestors_);
  // What the choice of parents depends on comes with the weights.
  const auto bare = [](const at::Tensor& t) {
    return t.defined() ? make_tracked(physical_of(t), plates_of(t), {}) : t;
  };
  descent_ = {bare(descent.parents), bare(descent.freed)};
}

Plate Resampled::plate(std::shared_ptr<const Resampled> link, PlateSpec spec) {
  if (link->previous_) spec.ancestry = state_of(*link->previous_).ancestry;
  spec.role = link->previous_ ? state_of(*link->previous_).role : Role::kOutcomes;
  spec.link = std::move(link);
  return Plate(std::move(spec));
}

void Resampled::check(Use use, const Plate& own, const Plate& /*other*/,
                      std::string_view operation) const {
  ALEATOR_REQUIRE(use != Use::kMeetAncestor, operation,
                  ": values from two steps of the beam search '", own.name(),
                  "' meet where the older cannot follow its beams; write `total = total + x` "
                  "rather than in place, or move it first with ",
                  "expand(value, the newer plate); and carry no other scored draw across a step");
}

const Resampled& Resampled::link_in_ancestry(const Plate& plate) const {
  return link_of(plate) != nullptr ? static_cast<const Resampled&>(*link_of(plate)) : *first_;
}

Descent Resampled::descent_from(int64_t generation) const {
  const int64_t generations = generation_ - generation;
  if (generations == 1) return descent_;
  const auto before = [&](const Resampled* link) { return &link_in_ancestry(*link->previous_); };
  auto known = exchange_cache(ancestors_);
  if (known.empty()) known.emplace_back(before(this), descent_);
  while (std::ssize(known) < generations) {
    const auto [ancestor, descent] = known.back();
    known.emplace_back(before(ancestor), composed(ancestor->descent_, descent));
  }
  Descent descent = known[generations - 1].second;
  exchange_cache(ancestors_, std::move(known));
  return descent;
}

// The first cache serves many values that meet one plate, and the second one value that meets many.
Descent Resampled::descent_from(const Resampled& older) const {
  auto [reached, descent] = exchange_cache(older.followed_);
  if (!descent.parents.defined() || reached > generation_) {
    descent = descent_from(older.generation_);
  } else if (reached < generation_) {
    descent = composed(descent, descent_from(reached));
  }
  exchange_cache(older.followed_, {generation_, descent});
  return descent;
}

at::Tensor Resampled::follow(const at::Tensor& t, const Plate& older, const Plate& own) const {
  const Descent descent = descent_from(link_in_ancestry(older));
  if (descent.freed.defined()) may_drop(t, older, descent.freed);
  // One search may run inside the beams of another.
  const at::Tensor parents = ext::follow(descent.parents, plates_of(t));
  const at::Tensor value = ext::follow(t, plates_of(parents));
  const std::string_view operation = name();
  PlateSet all = plates_to_reduce(value, older, operation);
  all.add(plates_of(parents), operation);
  PlateSet result = all.without(older);
  const int64_t last = result.size();
  const auto moved = [](const at::Tensor& x, int64_t from, int64_t to) {
    return from == to ? x : x.movedim(from, to);
  };
  // Over logical [3]:  [others..., older, 3], gathered by [others..., newer, 3].
  at::Tensor index = spread(parents, result).to(t.device());
  if (t.dim() > 0) {
    c10::DimVector sizes(index.sizes());
    sizes.append(t.dim(), 1);
    index = index.view(sizes);
    std::ranges::copy(t.sizes(), sizes.end() - t.dim());
    index = index.expand(sizes);
  }
  const at::Tensor gathered =
      moved(spread(value, all), all.position(older), last).gather(last, index);
  result.add(own, operation);
  return fresh_result(moved(gathered, last, result.position(own)), result, dependence_of(t));
}

}  // namespace aleator::internal
