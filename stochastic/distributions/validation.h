// Checks on parameters and values. They look at every sample at once, and add no dependence.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>
#include <c10/util/FunctionRef.h>

#include <optional>
#include <string_view>

#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/stochastic/distributions/internal/context.h"
#include "aleator/stochastic/distributions/internal/range.h"

namespace aleator {

// While one is alive, distributions and transforms on this thread skip the checks that read a
// tensor's values. Shapes are still checked.
//
// Example:
//
//   NoValidation unchecked;
//   Normal normal(at::zeros({3}), at::ones({3}));  // Does not check that the scale is positive.
class [[nodiscard]] NoValidation {
 public:
  // Starts the scope. If `applies` is false, it changes nothing.
  explicit NoValidation(bool applies = true) : guard_(applies) {}

 private:
  internal::FlagGuard<&internal::DistributionContext::no_validation> guard_;
};

namespace internal {

template <class... Parts>
void require_shape(bool holds, const Parts&... message) {
  if (!holds) throw InvalidArgument(c10::str(message...));
}

inline bool validating() { return !distribution_context().no_validation; }

// Whether forward-mode differentiation is under way.
bool has_tangents();

// Whether the condition holds for every element of every sample. On a meta tensor it does.
bool always(const at::Tensor& condition);
bool always_in(const at::Tensor& t, const Range& range);
// As `always_in`, but false unless it can be told at once, from plain memory on the CPU. So the two
// branches after it must give the same bits.
bool known_in(const at::Tensor& t, const Range& range);
// As `always_in`, but false on a device, where a general formula is cheaper than a read.
inline bool on_host_in(const at::Tensor& t, const Range& range) {
  return t.is_cpu() && always_in(t, range);
}

void validate_condition(std::string_view distribution, std::string_view argument,
                        std::string_view constraint, const at::Tensor& condition);

// `holds` returns a boolean tensor. `constraint` completes "<argument> must ...". On a device,
// these may return before the answer is known: see Note [Deferred checks].
template <class Condition>
void validate(std::string_view distribution, std::string_view argument, std::string_view constraint,
              Condition holds) {
  const IgnoreJumps only_checks;
  if (validating()) validate_condition(distribution, argument, constraint, holds());
}
void validate(std::string_view distribution, std::string_view argument, const at::Tensor& t,
              const Range& range);

// The rest are for parameters, which need not be valid for the samples that a mask hides.

void validate_unless_hidden(std::string_view distribution, std::string_view argument,
                            std::string_view constraint, c10::function_ref<at::Tensor()> holds);
// False if no sample is hidden, or if `t` is known to need no excuse.
bool may_be_excused(const at::Tensor& t, const Range& range);
// It adds no plate, so that a draw takes the same random numbers whether or not it was needed.
at::Tensor replaced_unless(const at::Tensor& valid, const at::Tensor& t,
                           const at::Tensor& harmless);

// Nullopt if the shapes do not broadcast.
std::optional<c10::DimVector> broadcast(at::IntArrayRef a, at::IntArrayRef b);

}  // namespace internal
}  // namespace aleator
