#include "aleator/stochastic/internal/cpu/fused.h"

#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/cpu/buffers.h"

namespace aleator::internal::cpu {
namespace {

class FusedBackward final : public torch::autograd::Node {
 public:
  FusedBackward(c10::ArrayRef<at::Tensor> inputs, Fused fused)
      : Node(torch::autograd::collect_next_edges(inputs)), fused_(std::move(fused)) {
    inputs_.reserve(inputs.size());
    for (const at::Tensor& input : inputs) inputs_.emplace_back(input, /*is_output=*/false);
  }

  std::string name() const override { return "FusedBackward"; }
  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (torch::autograd::SavedVariable& input : inputs_) input.reset_data();
    fused_ = {};
  }

 private:
  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override {
    const std::lock_guard lock(mutex_);
    const at::Tensor& gradient = gradients[0];
    if (!gradient.defined()) return torch::autograd::variable_list(inputs_.size());
    c10::SmallVector<at::Tensor, 4> inputs;
    c10::SmallVector<bool, 4> wanted;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      inputs.push_back(inputs_[i].unpack());
      wanted.push_back(task_should_compute_output(i));
    }
    if (at::GradMode::is_enabled() || !can_read(gradient) || has_tangents())
      return by_operators(gradient, inputs, wanted);
    return fused_.gradients(gradient.contiguous(), inputs, wanted);
  }

  torch::autograd::variable_list by_operators(const at::Tensor& gradient,
                                              c10::SmallVector<at::Tensor, 4> inputs,
                                              c10::ArrayRef<bool> wanted) const {
    const bool create_graph = at::GradMode::is_enabled();
    const at::AutoGradMode grad_mode(true);
    torch::autograd::variable_list variables;
    for (size_t i = 0; i < inputs.size(); ++i) {
      // An alias, so that its gradient leaves out any path through another input.
      if (wanted[i]) variables.push_back(inputs[i] = inputs[i].alias());
    }
    torch::autograd::variable_list derivatives(inputs.size());
    if (variables.empty()) return derivatives;
    variables = torch::autograd::grad({fused_.by_operators(inputs)}, variables, {gradient},
                                      create_graph, create_graph);
    for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (wanted[i]) derivatives[i] = variables[next++];
    }
    return derivatives;
  }

  std::vector<torch::autograd::SavedVariable> inputs_;
  Fused fused_;
};

}  // namespace

void set_fused_history(at::Tensor& result, c10::ArrayRef<at::Tensor> inputs, Fused fused) {
  if (at::GradMode::is_enabled() && std::ranges::any_of(inputs, &at::Tensor::requires_grad))
    torch::autograd::set_history(result, make_node<FusedBackward>(inputs, std::move(fused)));
}

}  // namespace aleator::internal::cpu
