#include "aleator/stochastic/internal/compiled/step_key.h"

#include <ATen/Context.h>
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/DefaultDtype.h>
#include <torch/csrc/autograd/anomaly_mode.h>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/compiled/stand_ins.h"

namespace aleator::internal {

StepKey key_of(const std::vector<at::Tensor>& inputs) {
  const at::Context& context = at::globalContext();
  int64_t switches = 0;
  for (const bool on :
       {validating(), at::GradMode::is_enabled(), context.deterministicAlgorithms(),
        context.userEnabledMkldnn(), context.userEnabledCuDNN(), context.userEnabledFlashSDP(),
        context.userEnabledMemEfficientSDP(), context.userEnabledMathSDP(),
        context.userEnabledCuDNNSDP(), at::SavedTensorDefaultHooks::get_hooks().has_value()})
    switches = 2 * switches + (on ? 1 : 0);
  c10::DispatchKeySet off = c10::impl::tls_local_dispatch_key_set().excluded_;
  StepKey key = {switches, at::impl::PythonTorchFunctionTLS::stack_len(),
                 static_cast<int64_t>(off.raw_repr()),
                 static_cast<int64_t>(c10::get_default_dtype_as_scalartype())};
  if (!off.isSupersetOf(c10::autocast_dispatch_keyset)) {
    for (int type = 0; type < c10::COMPILE_TIME_MAX_DEVICE_TYPES; ++type)
      key.push_back(static_cast<int64_t>(
          at::autocast::get_autocast_dtype(static_cast<at::DeviceType>(type))));
  }
  for (size_t i = 0; const at::Tensor& input : inputs) {
    key.append({-1, static_cast<int64_t>(first_place(inputs, i++)),
                static_cast<int64_t>(input.scalar_type()),
                static_cast<int64_t>(input.device().type()), input.device().index(),
                input.requires_grad() ? 1 : 0});
    key.append(input.sizes().begin(), input.sizes().end());
    if (!input.is_contiguous()) key.append(strides_for_copy(input));
  }
  return key;
}

std::string reason_not_to_compile(const std::vector<at::Tensor>& inputs) {
  const c10::DispatchKeySet included = c10::impl::tls_local_dispatch_key_set().included_;
  if (included != c10::default_included_set || has_tangents() ||
      torch::autograd::AnomalyMode::is_enabled()) {
    return "it is called under a mode, a transform, inference_mode, anomaly detection or another "
           "compiled step";
  }
  const auto is_odd = [](const at::Tensor& t) {
    return !t.defined() || !is_ordinary(t) || t.is_meta();
  };
  if (std::ranges::any_of(inputs, is_odd))
    return "an input is not a plain, dense tensor; give it its plates inside the model";
  for (size_t i = 0; i < inputs.size(); ++i) {
    TORCH_CHECK(has_its_memory(inputs[i]), "compile: the storage of input ", i,
                " has been shrunk; give a whole tensor");
  }
  return {};
}

}  // namespace aleator::internal
