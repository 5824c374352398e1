#include "aleator/stochastic/internal/checker/measurement.h"

#include <ATen/ops/cat.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include <chrono>

#include "aleator/dispatch/internal/host.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator::internal {

at::Tensor joined(const std::vector<at::Tensor>& parts) {
  std::vector<at::Tensor> flat;
  for (const at::Tensor& part : parts)
    flat.push_back(part.detach().to(at::kCPU, at::kDouble).flatten());
  return at::cat(flat);
}

void Measurement::run(const Experiment& experiment,
                      c10::function_ref<void(const GraphState&)> look) {
  host.check_interrupt();
  const auto start = std::chrono::steady_clock::now();
  Graph graph(experiment.particles);
  state_of(graph)->draw_instead = draw_instead;
  // The model may keep the graph.
  const auto forget =
      c10::make_scope_exit([state = state_of(graph)] { state->draw_instead = nullptr; });
  (*experiment.model)(graph, *estimator);
  const at::Tensor surrogate = graph.surrogate();
  std::vector<at::Tensor> gradients(experiment.parameters.size());
  if (surrogate.requires_grad()) {
    // The model may reuse values that it computed beforehand.
    gradients = torch::autograd::grad({surrogate}, experiment.parameters, {}, /*retain_graph=*/true,
                                      /*create_graph=*/false, /*allow_unused=*/true);
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  for (size_t k = 0; k < gradients.size(); ++k) {
    if (!gradients[k].defined()) gradients[k] = at::zeros_like(experiment.parameters[k]);
  }
  const at::Tensor all = joined(gradients);
  TORCH_CHECK(always_in(all, kFinite), "check_estimators: ", estimator->name(),
              " gave a gradient that is NaN or infinite");
  if (look) look(*state_of(graph));
  gradient.add(all);
  cost.add(joined({surrogate}));
  seconds.push_back(taken.count());
  if (warning.empty()) warning = state_of(graph)->owner->first_warning();
}

}  // namespace aleator::internal
