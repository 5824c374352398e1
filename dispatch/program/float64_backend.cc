#include "aleator/dispatch/program/float64_backend.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/float64/operators.h"

namespace aleator {

Values Float64Backend::run(const Call& call) const {
  namespace float64 = internal::float64;
  for_each_tensor(call.arguments(), [&](const at::Tensor& t) {
    TORCH_CHECK(internal::is_ordinary(t) && t.is_cpu() && internal::has_its_memory(t) &&
                    !t.is_complex() && !t.is_neg(),
                "Float64Backend: ", call.name(), " needs plain, dense, real tensors on the CPU; ",
                "use LibtorchBackend for others");
    TORCH_CHECK((!t.requires_grad() || !at::GradMode::is_enabled()) && !t._fw_grad(0).defined(),
                "Float64Backend: ", call.name(),
                " would lose a gradient; detach the tensor, or switch gradients off");
  });
  internal::FunctionScope scope("aleator::Float64Backend", [&] {
    return internal::FunctionScope::Arguments{{"operator", call.name()},
                                              {"tensors", internal::tensors_in(call.arguments())}};
  });
  const internal::ModesVisible no_modes(nullptr);
  for (const auto serve : {float64::elementwise, float64::contraction, float64::view}) {
    if (std::optional<c10::IValue> result = serve(call)) return {scope.returns(*result)};
  }
  TORCH_CHECK(false, "Float64Backend: it has no ", call.name(),
              call.schema().overload_name().empty() ? "" : ".", call.schema().overload_name(),
              " for these arguments; use LibtorchBackend");
}

}  // namespace aleator
