// What a graph shares with its sites.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/stochastic/handler.h"
#include "aleator/stochastic/internal/record/owner.h"
#include "aleator/stochastic/step_weight.h"

namespace aleator::internal {

// The stack of handlers is a list, so that code inside a handler can see just its outer part.
struct HandlerNode {
  // Null once it has been switched off.
  std::shared_ptr<Handler> handler;
  std::shared_ptr<HandlerNode> outer;
};

// What a graph keeps of a draw that was made elsewhere.
struct Given {
  // If another policy made it, the logarithm of the likelihood ratio.
  at::Tensor log_ratio;
  // If it is set, it takes the place of that ratio.
  StepWeight weight;
  // The history of the value that was given, or null; and whether one of torch's samplers made it.
  NodePtr node;
  bool from_sampler = false;
};

// What the graph learns while an estimator draws, beside the `Draw` that it returns.
struct Drawing {
  const Distribution* distribution = nullptr;
  // The last value that was drawn from that with its log-probability, for `Graph::log_prob`.
  at::Tensor value;
  at::Tensor log_prob;
  std::optional<Given> given;
  // The last pathwise draw before it was rounded, if that differs: see `ScoredDraw::latent`.
  at::Tensor latent;
  // Whether the model left the estimator to the graph.
  bool is_default = false;
};

struct GraphContext {
  OptionalGenerator generator;
  std::optional<Plate> particles;
  std::shared_ptr<DrawOwner> owner;
  // The innermost handler that a new site would meet.
  std::shared_ptr<HandlerNode> handlers;
  // How many draws have each name.
  absl::flat_hash_map<std::string, int64_t> occurrences;
  // State that the draws or the passes share, by its type.
  std::map<std::type_index, std::shared_ptr<void>> shared;

  template <class T>
  T& shared_as() {
    std::shared_ptr<void>& place = shared[typeid(T)];
    if (!place) place = std::make_shared<T>();
    return *static_cast<T*>(place.get());
  }

  Plate plate_of_samples(std::string name, int64_t size, Role role = Role::kSamples,
                         at::Tensor weights = {}) const {
    return Plate(PlateSpec{.name = std::move(name),
                           .size = size,
                           .role = role,
                           .weights = std::move(weights),
                           .owner = owner});
  }
};

// The rows of the table in an error about a draw's plates: its parameters, the mask and `others`.
inline NamedTensors tensors_of(const Distribution& distribution, const at::Tensor& mask,
                               const NamedTensors& others = {}) {
  NamedTensors all;
  for (const at::Tensor& parameter : distribution.parameters()) {
    all.emplace_back(c10::str(distribution.name(), " parameter ", all.size()), parameter);
  }
  if (all.size() == 1) all[0].first = c10::str(distribution.name(), " parameter");
  all.emplace_back("mask", mask);
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

}  // namespace aleator::internal
