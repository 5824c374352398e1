#include "aleator/stochastic/log_density.h"

#include "aleator/stochastic/compile.h"
#include "aleator/stochastic/internal/inference/unconstrained.h"

namespace aleator {

struct LogDensity::State {
  explicit State(std::function<void(Graph&)> given) : model(std::move(given)) {}

  std::function<void(Graph&)> model;
  internal::Unconstrained vector{model};
  CompiledStep step = compile([this](Graph& graph, const std::vector<at::Tensor>& inputs) {
    vector.evaluate(graph, model, inputs);
  });
};

std::shared_ptr<const LogDensity::State> LogDensity::state_for(std::function<void(Graph&)> model) {
  return std::make_shared<State>(std::move(model));
}

int64_t LogDensity::dimension() const { return state_->vector.dimension(); }

std::pair<at::Tensor, at::Tensor> LogDensity::operator()(const at::Tensor& u) const {
  return state_->vector.call(u,
                             [&](const std::vector<at::Tensor>& inputs) { state_->step(inputs); });
}

Substitutes LogDensity::constrain(const at::Tensor& u) const {
  return state_->vector.constrain(state_->model, u);
}

std::string LogDensity::why_uncompiled() const { return state_->step.why_uncompiled(); }

}  // namespace aleator
