#include "aleator/wrapper/tracked/interface/link.h"

#include <absl/container/flat_hash_set.h>

#include <ranges>

#include "aleator/wrapper/tracked/physical.h"

namespace aleator::internal {
namespace {

bool may_be_ancestor(const Plate& older, const Plate& newer) {
  return older.id() < newer.id() && (!is_conditional(older) || !is_conditional(newer) ||
                                     link_of(newer)->may_descend_from(*link_of(older)));
}

const Link::Table& table_of(const Plate& plate) { return *link_of(plate)->table; }

}  // namespace

const at::Tensor& linked_weights(const Plate& plate) { return link_of(plate)->weights(plate); }

const Plate* find_above(const Plate& plate, uint64_t oldest,
                        c10::function_ref<bool(const Plate&)> test) {
  c10::SmallVector<const Plate*, 4> pending = {&plate};
  absl::flat_hash_set<uint64_t> seen;
  while (!pending.empty()) {
    const Plate* next = pending.pop_back_val();
    if (next->id() < oldest) continue;
    if (test(*next)) return next;
    for (const Plate& parent : parents_of(*next)) {
      if (is_summed_out(parent) && seen.insert(parent.id()).second) pending.push_back(&parent);
    }
  }
  return nullptr;
}

bool is_summed_out(const Plate& plate) {
  if (is_conditional(plate) || has_equal_weights(plate)) return is_conditional(plate);
  std::atomic<int8_t>& known = state_of(plate).has_summed_out_parent;
  if (known < 0) known = std::ranges::any_of(parents_of(plate), &is_summed_out) ? 1 : 0;
  return known > 0;
}

const PlateSet& parents_of(const Plate& plate) {
  return is_conditional(plate) ? table_of(plate).parents : plates_of(plate.weights());
}

bool varies_over(const Plate& plate, const Plate& other) {
  if (!is_summed_out(plate)) return parents_of(plate).contains(other);
  if (is_conditional(plate) && !is_conditional(other))
    return table_of(plate).context.contains(other);
  return may_be_ancestor(other, plate) &&
         find_above(plate, other.id(), [&](const Plate& above) {
           return parents_of(above).contains(other) ||
                  (is_conditional(above) && table_of(above).context.contains(other));
         }) != nullptr;
}

const Plate& best_to_average(const PlateSet& plates) {
  const Plate* best = nullptr;
  std::pair<int64_t, int64_t> least;
  for (const Plate& plate : std::views::reverse(plates)) {
    const auto descends = [&](const Plate& other) { return may_be_ancestor(plate, other); };
    if (std::ranges::any_of(plates, descends)) continue;
    const std::pair rank(parents_of(plate).where(&is_summed_out).without(plates).size(),
                         is_conditional(plate) ? -table_of(plate).depth : 0);
    if (best == nullptr || rank < least) std::tie(best, least) = std::pair(&plate, rank);
  }
  return *best;
}

PlateSet with_contexts(PlateSet plates) {
  if (std::ranges::none_of(plates, &is_conditional)) return plates;
  for (const Plate& plate : plates.where(&is_conditional)) {
    // A value may be yet to follow its ancestry to a plate of the context.
    const PlateSet& context = table_of(plate).context;
    plates = plates.where([&](const Plate& own) {
      const Plate* relative = context.relative(own);
      return relative == nullptr || relative->id() < own.id();
    });
    plates.add(context, "sample");
  }
  return plates;
}

PlateSet present(const PlateSet& plates) {
  PlateSet all = plates;
  for (const Plate& plate : plates) {
    const std::shared_ptr<SourceOwner> owner =
        state_of(plate).role == Role::kSamples ? state_of(plate).owner.lock() : nullptr;
    if (owner) all.add_newest(PlateSet().with_new(owner->present(plate), "sample"), "sample");
  }
  return all;
}

void check_links(Link::Use use, const PlateSet& plates, std::string_view operation) {
  for (const Plate& own : plates) {
    if (link_of(own) == nullptr) continue;
    for (const Plate& other : plates) link_of(own)->check(use, own, other, operation);
  }
}

void refuse_relatives(const Plate& plate, const Plate& other, std::string_view operation) {
  // The first plate of an ancestry may have no link.
  const auto& [older, newer] =
      std::minmax(plate, other, [](const Plate& a, const Plate& b) { return a.id() < b.id(); });
  link_of(newer)->check(Link::Use::kMeetAncestor, newer, older, operation);
}

}  // namespace aleator::internal
