#include "aleator/stochastic/graph_scope.h"

#include "aleator/dispatch/internal/transforms.h"
#include "aleator/stochastic/internal/scope/sampler_mode.h"

namespace aleator {

GraphScope::GraphScope(Graph& graph) {
  TORCH_CHECK(!internal::in_transform(),
              "GraphScope: a torch.func transform hides the parameters of ",
              "samplers from it; draw with graph.sample there");
  mode_ = std::make_unique<internal::SamplerMode>(internal::state_of(graph));
}

GraphScope::~GraphScope() = default;

}  // namespace aleator
