// Checks on parameters and values. They look at every sample at once, and add no dependence.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>

#include <optional>
#include <string_view>

namespace aleator {

// Switches off, on this thread, the checks that read a tensor's values. Shapes are still checked.
class [[nodiscard]] NoValidation {
 public:
  NoValidation();
  ~NoValidation();
  NoValidation(const NoValidation&) = delete;
  NoValidation& operator=(const NoValidation&) = delete;

 private:
  bool was_validating_;
};

namespace internal {

bool validating();

// Whether it holds for every element of every sample.
bool always(const at::Tensor& condition);

// `holds` returns a boolean tensor. `constraint` completes "<argument> must ...".
template <class Condition>
void validate(std::string_view distribution, std::string_view argument, std::string_view constraint,
              Condition holds) {
  TORCH_CHECK(!validating() || always(holds()), distribution, ": ", argument, " must ", constraint);
}

// Returns `parameter` if it is a floating-point tensor with at least `dims` dimensions.
const at::Tensor& floating(std::string_view distribution, std::string_view argument,
                           const at::Tensor& parameter, int64_t dims = 0);

// Nullopt if the shapes do not broadcast.
std::optional<c10::DimVector> broadcast(at::IntArrayRef a, at::IntArrayRef b);

}  // namespace internal
}  // namespace aleator
