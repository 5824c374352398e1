// Arguments and results that are not tensors.
#pragma once

#include <ATen/core/ivalue.h>

#include <optional>
#include <string>
#include <vector>

namespace aleator::internal {

// The number, if torch made this tensor only to pass one, as it does for the 2 in `x * 2`.
std::optional<c10::IValue> wrapped_number(const at::Tensor& tensor);

// `T` for `T?`; any other type as it is.
c10::TypePtr without_optional(const c10::TypePtr& type);

// A boxed dtype, layout or memory format is a bare integer. These are their names, in order, for
// such a type; for any other there are none.
const std::vector<std::string>& enum_names(c10::TypeKind kind);
// "float32".
const std::string& dtype_name(at::ScalarType dtype);

// Much as Python would write it. `kind` is that of its type in the schema.
std::string literal_text(const c10::IValue& value, c10::TypeKind kind = c10::TypeKind::AnyType);

// "float32[2, 3]".
std::string tensor_text(at::ScalarType dtype, at::IntArrayRef sizes);

}  // namespace aleator::internal
