#include "aleator/wrapper/tracked/internal/tensor/conditional.h"

#include <ATen/ops/one_hot.h>
#include <absl/container/flat_hash_set.h>
#include <c10/core/InferenceMode.h>

#include <ranges>

#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {
namespace {

// It errs towards yes.
bool may_be_ancestor(const Plate& older, const Plate& newer) {
  if (older.id() >= newer.id()) return false;
  if (!is_conditional(older) || !is_conditional(newer)) return true;
  const SourceSet& own = conditional_of(older)->dependence.sources();
  return !own || contains(conditional_of(newer)->dependence.sources(), newest_source(own));
}

// The first to pass the test, of `plate` and the summed-out plates above it from `oldest` on.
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

const at::Tensor& one_hot_weights(const Plate& merged) {
  Conditional& state = *conditional_of(merged);
  std::call_once(state.expanded, [&] {
    PlateSet all = state.parents;
    all.add(merged, "weights");
    state.dependence.check_size(all, "weights");
    const c10::InferenceMode usable_in_training(false);
    state.one_hot = Tracked::make(at::one_hot(state.index, merged.size()).to(at::kFloat),
                                  state.parents, state.dependence);
  });
  return state.one_hot;
}

}  // namespace

void make_conditional(const Plate& plate, std::shared_ptr<Conditional> conditional,
                      int64_t occurrence) {
  for (const Plate& parent : conditional->parents) {
    if (!is_conditional(parent)) continue;
    conditional->depth = std::max(conditional->depth, conditional_of(parent)->depth + 1);
    uint64_t never = 0;
    if (conditional->index.defined())
      state_of(parent).merged_into.compare_exchange_strong(never, plate.id());
  }
  PlateState& state = state_of(plate);
  state.conditional = std::move(conditional);
  state.occurrence = occurrence;
  if (is_merged(plate)) state.weights_on_demand = &one_hot_weights;
  state.of_samples = state.of_outcomes = true;
}

bool is_summed_out(const Plate& plate) {
  if (is_conditional(plate) || has_equal_weights(plate)) return is_conditional(plate);
  std::atomic<int8_t>& known = state_of(plate).has_summed_out_parent;
  if (known < 0) known = std::ranges::any_of(parents_of(plate), &is_summed_out) ? 1 : 0;
  return known > 0;
}

const PlateSet& parents_of(const Plate& plate) {
  return is_conditional(plate) ? conditional_of(plate)->parents : plates_of(plate.weights());
}

bool varies_over(const Plate& plate, const Plate& other) {
  if (!is_summed_out(plate)) return parents_of(plate).contains(other);
  if (is_conditional(plate) && !is_conditional(other))
    return conditional_of(plate)->context.contains(other);
  return may_be_ancestor(other, plate) &&
         find_above(plate, other.id(), [&](const Plate& above) {
           return parents_of(above).contains(other) ||
                  (is_conditional(above) && conditional_of(above)->context.contains(other));
         }) != nullptr;
}

const Plate& best_to_average(const PlateSet& plates) {
  const Plate* best = nullptr;
  std::pair<int64_t, int64_t> least;
  for (const Plate& plate : std::views::reverse(plates)) {
    const auto descends = [&](const Plate& other) { return may_be_ancestor(plate, other); };
    if (std::ranges::any_of(plates, descends)) continue;
    const std::pair rank(parents_of(plate).where(&is_summed_out).without(plates).size(),
                         is_conditional(plate) ? -conditional_of(plate)->depth : 0);
    if (best == nullptr || rank < least) std::tie(best, least) = std::pair(&plate, rank);
  }
  return *best;
}

PlateSet with_contexts(PlateSet plates) {
  if (std::ranges::none_of(plates, &is_conditional)) return plates;
  for (const Plate& plate : plates.where(&is_conditional))
    plates.add(conditional_of(plate)->context, "Marginalize");
  return plates;
}

void check_merges(const PlateSet& plates, std::string_view operation) {
  for (const Plate& older : plates) {
    const uint64_t first_merge = state_of(older).merged_into.load(std::memory_order_relaxed);
    if (first_merge == 0) continue;
    for (const Plate& newer : plates) {
      const Plate* merged = find_above(newer, first_merge, [&](const Plate& above) {
        return is_merged(above) && parents_of(above).contains(older);
      });
      ALEATOR_REQUIRE(merged == nullptr, operation, ": a value on ", older,
                      ", from before a merge, meets one on ", newer,
                      ", from after it, though merge declared that only its state matters from ",
                      "then on; compute the older value again from what merge returned, use it ",
                      "before the merge, or make it part of the state with stack()");
    }
  }
}

}  // namespace aleator::internal
