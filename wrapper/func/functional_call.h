// Calls a `torch::nn` module with other parameters, so that transforms can reach them.
#pragma once

#include <memory>

#include "aleator/wrapper/func/internal/trees.h"

namespace aleator {
namespace internal {

// While it lives, each operator on this thread gets a replacement in place of a module's tensor.
class [[nodiscard]] Substitution {
 public:
  Substitution(const std::vector<at::Tensor>& parameters, const std::vector<at::Tensor>& buffers,
               at::TensorList state);
  ~Substitution();
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;

  at::Tensor replaced(const at::Tensor& t) const;
  // An argument keeps its values, even if it is one of the module's tensors.
  at::Tensor kept(const at::Tensor& t) const;
  template <class Argument>
  decltype(auto) pass(Argument&& argument) const {
    using Plain = std::remove_cvref_t<Argument>;
    if constexpr (std::same_as<Plain, at::Tensor> || std::same_as<Plain, std::vector<at::Tensor>>) {
      return map_tree<true>(argument, [&](const at::Tensor& t) { return kept(t); });
    } else {
      return std::forward<Argument>(argument);
    }
  }

 private:
  class Replacing;
  std::unique_ptr<Replacing> mode_;
};

std::vector<at::Tensor> stack_states(const std::vector<std::vector<at::Tensor>>& states);

}  // namespace internal

// Returns `module->forward(arguments...)`, computed with `state` in place of the module's own
// tensors. `state` has a tensor for each of `module->parameters()`, and may go on with one for each
// of `module->buffers()`. Without those, the module reads and updates its own buffers. A tensor
// that is listed twice takes its first. What `forward` assigns to a member stays there.
//
//   const auto loss = [&](const std::vector<at::Tensor>& parameters, const at::Tensor& x) {
//     return functional_call(model, parameters, x).square().sum();
//   };
//   std::vector<at::Tensor> each = vmap(grad(loss), {std::nullopt, 0})(model->parameters(), batch);
//
// The tensors are swapped as operators take them. So it throws if the module reaches a parameter
// past the operators: by `data()`, by a view that it keeps, or in a custom autograd Function. It
// cannot tell the last from a `NoGradGuard`, so use `detach()` for that. It also throws if `state`
// has other shapes.
template <class Module, class... Arguments>
auto functional_call(Module&& module, at::TensorList state, Arguments&&... arguments) {
  const internal::Substitution substitution(module->parameters(), module->buffers(), state);
  return internal::map_tree<false>(
      module->forward(substitution.pass(std::forward<Arguments>(arguments))...),
      [&](const at::Tensor& t) { return substitution.replaced(t); });
}

// Returns the `state` of an ensemble: each parameter and then each buffer of the `modules`, stacked
// along a new first dimension. They are copies, and leaves of autograd.
//
//   const auto predict = [&](const std::vector<at::Tensor>& state) {
//     return functional_call(models[0], state, x);
//   };
//   at::Tensor predictions = vmap(predict)(stack_module_state(models));
//
// Throws if there is no module, or if their tensors differ in number or shape.
template <class Modules>
std::vector<at::Tensor> stack_module_state(const Modules& modules) {
  std::vector<std::vector<at::Tensor>> states;
  for (const auto& module : modules) {
    std::vector<at::Tensor>& state = states.emplace_back(module->parameters());
    for (const at::Tensor& buffer : module->buffers()) state.push_back(buffer);
  }
  return internal::stack_states(states);
}

}  // namespace aleator
