// Printing a tracked tensor: every sample, then its plates and tags. It adds no dependence.
#pragma once

#include <ATen/core/Formatting.h>
#include <ATen/core/Tensor.h>

#include <concepts>
#include <ostream>
#include <string>

namespace aleator {

// Also takes plain tensors, which it prints as torch does.
std::string to_string(const at::Tensor& t);

namespace internal {
std::ostream& print(std::ostream& out, const at::Tensor& t);
}

}  // namespace aleator

namespace at {

// torch's own operator<< reads the tensor's memory, and nothing can hook it. This one is the better
// match in every case but one: a const tensor sent to a bare std::ostream, such as std::cout. There
// a tracked tensor throws, and `aleator::to_string` is the way out.
template <std::derived_from<std::ostream> Stream, class T>
  requires std::same_as<std::remove_cvref_t<T>, Tensor>
std::ostream& operator<<(Stream& out, T&& t) {
  return aleator::internal::print(out, t);
}

}  // namespace at
