#include "aleator/stochastic/internal/slips.h"

#include <absl/container/flat_hash_set.h>

#include "aleator/stochastic/internal/credit/critic_estimate.h"

namespace aleator::internal {
namespace {

// One step of a Critic has no later step to discount, so its plate was meant to be time.
void warn_of_critic_without_time(const GraphState& graph, const char* operation) {
  for (const DrawRecord& draw : graph.draws) {
    const auto* critic = draw.is_given ? draw.baseline.target<CriticEstimate>() : nullptr;
    if (critic == nullptr || graph.occurrences(draw.name) > 1) continue;
    const bool looks_ahead =
        critic->gae_lambda != 1 || (critic->discount != 1 && !critic->bootstrap.defined());
    if (!looks_ahead || draw.plates.count() < 2 ||
        std::ranges::any_of(draw.plates, &Plate::ordered))
      continue;
    graph.owner->warn("no time" + draw.name,
                      c10::str(operation, ": the Critic of '", draw.name,
                               "' has a discount or a gae_lambda but only one step, since none of ",
                               "the plates [", draw.plates,
                               "] is ordered; make the plate of time with ordered set"));
  }
}

// A given draw meets a cost in no operator, which would have noticed the namesakes.
void warn_of_namesakes(const GraphState& graph, const char* operation) {
  absl::flat_hash_set<uint64_t> given;
  absl::flat_hash_map<std::pair<std::string, int64_t>, const DrawRecord*> by_name_and_size;
  for (const DrawRecord& draw : graph.draws) {
    if (!draw.is_given) continue;
    for (const Plate& plate : draw.plates) {
      if (given.insert(plate.id()).second && plate.size() > 1)
        by_name_and_size.try_emplace({plate.name(), plate.size()}, &draw);
    }
  }
  if (given.empty()) return;
  for (const CostRecord& cost : graph.costs) {
    for (const Plate& plate : cost.own_plates) {
      if (given.contains(plate.id()) || state_of(plate).of_samples) continue;
      const auto found = by_name_and_size.find({plate.name(), plate.size()});
      if (found == by_name_and_size.end()) continue;
      graph.owner->warn(
          "namesakes" + cost.name,
          c10::str(operation, ": the cost '", cost.name, "' and the draw '", found->second->name,
                   "' each have a plate of their own named '", plate.name(),
                   "', so every index of the cost is credited to every index of the draw; make ",
                   "one Plate, and use it for both"));
    }
  }
}

}  // namespace

void warn_of_slips(const GraphState& graph, const char* operation) {
  if (graph.costs_propagated > 0 && graph.costs_propagated < graph.costs.size()) {
    graph.owner->warn("reused",
                      c10::str(operation,
                               ": this graph has been back-propagated before, and its earlier "
                               "costs count again; make a new Graph for each step"));
  }
  if (graph.masks_unused > 0) {
    graph.owner->warn("mask", c10::str(operation,
                                       ": a mask was made but never entered, so it masks nothing; "
                                       "write `with graph.mask(alive):`"));
  }
  warn_of_critic_without_time(graph, operation);
  warn_of_namesakes(graph, operation);
}

}  // namespace aleator::internal
