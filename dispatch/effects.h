// What a call does besides computing its results, where torch's schemas and tags fall short.
#pragma once

#include <string_view>

#include "aleator/dispatch/call.h"

namespace aleator::internal {

// "add" for "aten::add"; empty for another library's operator.
std::string_view aten_name(const Call& call);

// Null if the schema has no such argument.
const c10::IValue* argument_named(const Call& call, std::string_view name);

std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values);

// `Tensor`, `Tensor?`, or a list of either.
bool is_tensor_type(const c10::Type& type);
bool returns_only_tensors(const Call& call);

bool is_running_statistic(const c10::Argument& argument);
// As `Call::writes`, but knows that normalisations update running statistics without declaring it.
bool changes(const Call& call, size_t argument);
// The tensors in the arguments that it changes, in order.
std::vector<at::Tensor> targets_of(const Call& call);

// The tensors whose values decide the shape of the result.
std::vector<at::Tensor> shape_deciders(const Call& call);

}  // namespace aleator::internal
