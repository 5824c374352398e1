#include "aleator/wrapper/tracked/deterministic.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator::internal {
namespace {

int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

}  // namespace

struct BlackBox::State {
  PlateSet plates;
  Dependence dependence;
  // Each plain argument, and its version when the function got it.
  std::vector<std::pair<at::Tensor, int64_t>> revealed;
  bool tracked = false;
};

BlackBox::BlackBox() : state_(std::make_shared<State>()) {}

void BlackBox::see(const at::Tensor& argument) {
  if (!argument.defined()) return;
  check_readable(argument, "deterministic");
  state_->tracked |= Tracked::of(argument) != nullptr;
  state_->plates.add(plates_of(argument), "deterministic");
  state_->dependence.add(dependence_of(argument));
  state_->dependence.check_plates(state_->plates, "deterministic");
}

at::Tensor BlackBox::reveal(const at::Tensor& argument) {
  if (Tracked::of(argument) == nullptr) return argument;
  FunctionScope scope("aleator::unwrap", argument);
  at::Tensor plain = spread(argument, state_->plates).contiguous();
  state_->revealed.emplace_back(plain, version_of(plain));
  return scope.returns(plain);
}

at::Tensor BlackBox::hide(const at::Tensor& result) const {
  for (const auto& [plain, version] : state_->revealed) {
    TORCH_CHECK(version_of(plain) == version,
                "deterministic: the function wrote to a tracked argument; write to a clone of it");
  }
  if (!state_->tracked || !result.defined()) return result;
  // With the arguments, since the function may have read them without an operator.
  FunctionScope scope("aleator::deterministic", [&] {
    std::vector<at::Tensor> arguments;
    for (const auto& [plain, version] : state_->revealed) arguments.push_back(plain);
    return FunctionScope::Arguments{{"result", result}, {"arguments", arguments}};
  });
  const c10::DimVector leading = state_->plates.sizes();
  TORCH_CHECK(
      result.dim() >= state_->plates.size() && result.sizes().slice(0, leading.size()) == leading,
      "deterministic: the function returned the shape ", result.sizes(),
      ", which does not start with the plates ", state_->plates,
      "; keep the leading dimensions of its arguments");
  // A result can share memory with an argument, or with a buffer that the function reuses.
  const at::Tensor hidden = wrap(result.clone(), {state_->plates.begin(), state_->plates.end()});
  Dependence dependence = state_->dependence;
  if (!hidden.requires_grad() && at::GradMode::is_enabled()) dependence.paths().cut_all();
  dependence.add(dependence_of(hidden));
  return scope.returns(fresh_result(physical_of(hidden), plates_of(hidden), std::move(dependence)));
}

}  // namespace aleator::internal
