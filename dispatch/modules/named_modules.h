// Names a model's modules and parameters, for traces and errors.
#pragma once

#include <string>

#include "aleator/dispatch/trace/module_names.h"

namespace torch::nn {
class Module;
}

namespace aleator {

// While one lives, this thread's traces and `FindNaN` know a model's tensors by the names that
// `named_parameters` and `named_buffers` give them. A call that takes one, or a view of one, is in
// that tensor's module. For the calls that take none, see `ModuleScope`.
//
//   const NamedModules names(*model);
//   Trace trace;
//   model->forward(x);  // trace.calls[1].module is "encoder.0"
class [[nodiscard]] NamedModules {
 public:
  // Names the tensors that `model` has now. All names begin with `prefix`, if there is one.
  explicit NamedModules(const torch::nn::Module& model, const std::string& prefix = "");

 private:
  internal::TensorNames names_;
};

}  // namespace aleator
