#include "aleator/stochastic/step_weight.h"

#include <ATen/ops/where.h>

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/wrapper/tracked/physical.h"

namespace aleator {
namespace {

// `1 + sign * width`.
Parameter ratio_bound(const Parameter& width, double sign, const std::string& operation) {
  const at::Tensor* t = width.tensor();
  if (t == nullptr) {
    TORCH_CHECK(width.number() >= 0, operation, ": clip must be at least 0, but is ",
                width.number());
    return 1 + sign * width.number();
  }
  TORCH_CHECK(t->defined() && t->numel() == 1 && t->is_floating_point(), operation,
              ": clip must be one floating-point number; for two bounds, give a pair");
  const at::Tensor bound = ext::at_least_float(t->detach()).reshape({});
  internal::validate(operation, "clip", bound,
                     {0, internal::kInf, true, true, false, "be at least 0"});
  return bound.mul(sign).add(1);
}

}  // namespace

Clip::Clip(const Parameter& low, const Parameter& high, const std::string& operation)
    : least_(ratio_bound(low, -1, operation)), most_(ratio_bound(high, 1, operation)) {}

at::Tensor Clip::operator()(const at::Tensor& log_ratio, const at::Tensor& advantage) const {
  const at::Tensor ratio = log_ratio.exp();
  const at::Tensor* least = least_.tensor();
  const at::Tensor* most = most_.tensor();
  // At an advantage of 0 this also drops a ratio that is infinite.
  const at::Tensor is_past =
      at::where(advantage.le(0), most != nullptr ? ratio.gt(*most) : ratio.gt(most_.number()),
                least != nullptr ? ratio.lt(*least) : ratio.lt(least_.number()));
  return ratio.masked_fill(is_past, 0);
}

}  // namespace aleator
