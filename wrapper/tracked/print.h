// Prints a tracked tensor: every sample, then its plates and tags. Printing adds no dependence.
#pragma once

#include <ATen/core/Formatting.h>
#include <ATen/core/Tensor.h>

#include <concepts>
#include <ostream>
#include <string>

namespace aleator {

// Returns `t` as text. It also takes a plain tensor, which it prints as torch does.
std::string to_string(const at::Tensor& t);

namespace internal {
std::ostream& print(std::ostream& out, const at::Tensor& t);
}

}  // namespace aleator

// Torch's namespace, where argument-dependent lookup finds the operator for a tensor.
namespace at {

// Prints `to_string(t)`. torch's own operator reads the tensor's memory, and nothing can hook it.
// This one is the better match in every case but one: a const tensor sent to a bare `std::ostream`,
// such as `std::cout`. There a tracked tensor throws, so print `aleator::to_string(t)` instead.
template <std::derived_from<std::ostream> Stream, class T>
  requires std::same_as<std::remove_cvref_t<T>, Tensor>
std::ostream& operator<<(Stream& out, T&& t) {
  return aleator::internal::print(out, t);
}

}  // namespace at
