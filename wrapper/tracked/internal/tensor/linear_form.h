// How the forms of Note [Linear forms] arise.
#pragma once

#include "aleator/dispatch/call.h"
#include "aleator/wrapper/tracked/interface/linear_form.h"

namespace aleator::internal {

void set_linear_form(const at::Tensor& t, std::optional<LinearForm> form);

// The forms of `weight` times the sum of `t` over the plate, of the logsumexp that is `result`, and
// of a call's result.
std::optional<LinearForm> form_of_sum(const at::Tensor& t, const Plate& plate, double weight);
std::optional<LinearForm> form_of_group(const at::Tensor& t, const Plate& plate,
                                        const at::Tensor& result, bool is_max);
std::optional<LinearForm> form_of_call(const Call& call, const PlateSet& plates);

// The value of a scalar argument, or of a tensor that torch made of a number.
std::optional<double> number_in(const c10::IValue& value);

}  // namespace aleator::internal
