// Small tools that Aleator's own estimators are made of.
#pragma once

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/site.h"
#include "aleator/wrapper/tracked/physical.h"

namespace aleator::ext {

// `counting(n, t)` is 0, 1, ..., n - 1 on the device of `t`.
using internal::counting;
// `wide(t)` is `t` in float64, on a device that has that.
using internal::wide;
// `always(condition)` tells whether it holds in every element of every sample.
using internal::always;
// `is_variable(t)` tells whether a derivative may be asked for with respect to `t`.
using internal::is_variable;
// `validate(operation, argument, constraint, holds)` throws unless the tensor `holds()` is all
// true.
using internal::validate;
// While an `Unrounded` lives, distributions give results in at least float32.
using internal::Unrounded;

// `kInf` is infinity.
using internal::kInf;
// `kImpossible` stands for the log-probability of an impossible class, where a number is needed.
using internal::kImpossible;

// Returns `count`, or throws if the `option` of the `estimator` is less than `least`.
int64_t at_least(int64_t least, std::string_view estimator, std::string_view option, int64_t count);
// Returns `number`, or throws unless it is positive and finite.
double positive(std::string_view estimator, std::string_view option, double number);
// Returns `number`, or throws if it is negative or not finite.
double not_negative(std::string_view estimator, std::string_view option, double number);

// Returns whether `t` is on the CPU, and finite. On a device it reads nothing, and returns false.
bool known_finite(const at::Tensor& t);

// Throws if the support of the distribution moves with its parameters, which a score cannot follow.
void check_fixed_support(const Site& site, std::string_view estimator);
// Throws unless one more than each of these `counts` is another number in their dtype.
void check_successors(const Site& site, std::string_view estimator, const at::Tensor& counts);
// Throws if a backward pass from the plain tensor `root` to `leaf` would be taken for the training
// step's only one, as `DistributedDataParallel` may. `way_out` ends the error.
void check_extra_backward(const at::Tensor& root, const at::Tensor& leaf, const std::string& draw,
                          std::string_view estimator, std::string_view way_out);
// Returns the gradient by each of `leaves` of the plain `roots` times their `seeds`, or an
// undefined tensor where there is none. It can be differentiated again, even if FSDP shards the
// model.
std::vector<at::Tensor> differentiable_gradients(const std::vector<at::Tensor>& roots,
                                                 const std::vector<at::Tensor>& leaves,
                                                 const std::vector<at::Tensor>& seeds);

// Returns `t` where `mask` holds, and 0 elsewhere. If `mask` is undefined, it returns `t`.
at::Tensor masked(const at::Tensor& t, const at::Tensor& mask);
// Returns `t` in the run itself, without the lanes of `Coupled`. `t` may be undefined.
at::Tensor main_path(const at::Tensor& t);

// Returns the sequence `sum[t] = terms[t] + carry[t] * sum[t + 1]`, along the last dimension.
// Without `carry`, that is 1. Throws if `terms` has no dimension.
at::Tensor sums_to_go(const at::Tensor& terms, const at::Tensor& carry = {});

}  // namespace aleator::ext
