// Everything that differs between the versions of libtorch that Aleator builds with.
#pragma once

#include <torch/csrc/autograd/function.h>

namespace aleator::internal {

using NodePtr = decltype(torch::autograd::Edge::function);

template <class Kind, class... Arguments>
auto make_node(Arguments&&... arguments) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Kind>) {
    return c10::make_intrusive<Kind>(std::forward<Arguments>(arguments)...);
  } else {
    return std::make_shared<Kind>(std::forward<Arguments>(arguments)...);
  }
}

}  // namespace aleator::internal
