// Reads or replaces the result of a module, for which libtorch has no hook.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "aleator/dispatch/mode.h"

namespace torch::nn {
class Module;
}

namespace aleator {

// While one lives, a function sees each result of one of a model's modules on this thread, as a
// forward hook does in Python.
//
//   at::Tensor features;
//   const ForwardHook hook(*model, "encoder.0", [&](const at::Tensor& y) { return features = y; });
//
// The module must be one of these:
//
// - A linear, convolution, embedding, PReLU or normalisation layer of libtorch's that has weights.
//   A mode then knows its result by the operator that takes them, under `functional_call` too. For
//   an input with no batch dimension, instance normalisation shows a batch of one.
// - Any child of a `Sequential` that takes one tensor and returns one. Something else stands in its
//   place in the `Sequential` meanwhile, so make and end the hook while no other thread uses that.
// - A `Sequential` whose last child is one of these.
class [[nodiscard]] ForwardHook {
 public:
  // Is given the result. It returns what the model goes on with, or an undefined tensor to leave
  // it.
  using Function = std::function<at::Tensor(const at::Tensor& result)>;

  // Hooks the module that `named_modules` calls `name`, or for "" the `model` itself, which must
  // outlive the hook. Throws if there is no such module, or if it is none of the above.
  ForwardHook(torch::nn::Module& model, const std::string& name, Function function);

 private:
  std::shared_ptr<void> hooked_;
};

}  // namespace aleator
