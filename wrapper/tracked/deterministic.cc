#include "aleator/wrapper/tracked/deterministic.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/step.h"
#include "aleator/wrapper/tracked/stacking.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator::internal {
namespace {

int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

}  // namespace

void BlackBox::see(const at::Tensor& argument) {
  if (!argument.defined()) return;
  check_readable(argument, "deterministic");
  tracked_ |= Tracked::of(argument) != nullptr;
  plates_.add(plates_of(argument), "deterministic");
  dependence_.add(dependence_of(argument));
}

at::Tensor BlackBox::reveal(const at::Tensor& argument) {
  if (Tracked::of(argument) == nullptr) return argument;
  Step step("aleator::unwrap", argument);
  at::Tensor plain = spread(argument, plates_).contiguous();
  revealed_.push_back({plain, version_of(plain)});
  return step.returns(plain);
}

at::Tensor BlackBox::hide(const at::Tensor& result) const {
  for (const Revealed& revealed : revealed_) {
    TORCH_CHECK(version_of(revealed.plain) == revealed.version,
                "deterministic: the function wrote to a tracked argument; write to a clone of it");
  }
  if (!tracked_ || !result.defined()) return result;
  // With the arguments, since the function may have read them without an operator.
  Step step("aleator::deterministic", [&] {
    std::vector<at::Tensor> arguments;
    for (const Revealed& revealed : revealed_) arguments.push_back(revealed.plain);
    return Step::Arguments{{"result", result}, {"arguments", arguments}};
  });
  const c10::DimVector leading = plates_.sizes();
  TORCH_CHECK(result.dim() >= plates_.size() && result.sizes().slice(0, leading.size()) == leading,
              "deterministic: the function returned the shape ", result.sizes(),
              ", which does not start with the plates ", plates_,
              "; keep the leading dimensions of its arguments");
  // A result can share memory with an argument, or with a buffer that the function reuses.
  const at::Tensor hidden = wrap(result.clone(), {plates_.begin(), plates_.end()});
  Dependence dependence = dependence_;
  if (!hidden.requires_grad() && at::GradMode::is_enabled()) dependence.paths().cut_all();
  dependence.add(dependence_of(hidden));
  return step.returns(fresh_result(stacked_of(hidden), plates_of(hidden), std::move(dependence)));
}

}  // namespace aleator::internal
