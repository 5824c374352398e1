#include "aleator/stochastic/distributions/validation.h"

#include <utility>

namespace aleator {
namespace {

thread_local bool validation_on = true;

}  // namespace

NoValidation::NoValidation() : was_validating_(std::exchange(validation_on, false)) {}

NoValidation::~NoValidation() { validation_on = was_validating_; }

namespace internal {

bool validating() { return validation_on; }

// Unlike `all()`, this operator looks across plates and returns a plain tensor.
bool always(const at::Tensor& condition) { return condition._is_all_true().item<bool>(); }

const at::Tensor& floating(std::string_view distribution, std::string_view argument,
                           const at::Tensor& parameter, int64_t dims) {
  TORCH_CHECK(parameter.defined() && parameter.is_floating_point(), distribution, ": ", argument,
              " must be a floating-point tensor");
  TORCH_CHECK(parameter.dim() >= dims, distribution, ": ", argument, " must have at least ", dims,
              " dimension, but has the shape ", parameter.sizes());
  return parameter;
}

std::optional<c10::DimVector> broadcast(at::IntArrayRef a, at::IntArrayRef b) {
  if (a.size() < b.size()) std::swap(a, b);
  c10::DimVector shape(a);
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = shape[a.size() - b.size() + i];
    if (size != b[i] && size != 1 && b[i] != 1) return std::nullopt;
    if (size == 1) size = b[i];
  }
  return shape;
}

}  // namespace internal
}  // namespace aleator
