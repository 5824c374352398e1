// Runs code that cannot take tracked tensors, such as a simulator that reads raw memory.
#pragma once

#include <memory>
#include <tuple>
#include <type_traits>
#include <vector>

#include "aleator/wrapper/tracked/plate.h"

namespace aleator {
namespace internal {

// The plates and dependence of one call. Show it every argument before revealing any.
class BlackBox {
 public:
  BlackBox();
  // The next call of a function with memory, which this one stands for. It learns the new arguments
  // as they are seen.
  BlackBox next_call() const;

  void see(const at::Tensor& argument);
  at::Tensor reveal(const at::Tensor& argument);
  at::Tensor hide(const at::Tensor& result) const;

  // Applies `change` to each tensor in a tensor, tuple or vector; anything else passes through.
  template <class Value, class Change>
  static decltype(auto) map(Value&& value, const Change& change) {
    using Plain = std::remove_cvref_t<Value>;
    if constexpr (std::is_same_v<Plain, at::Tensor>) {
      return change(value);
    } else if constexpr (std::is_same_v<Plain, std::vector<at::Tensor>>) {
      Plain changed;
      for (const at::Tensor& tensor : value) changed.push_back(change(tensor));
      return changed;
    } else if constexpr (requires { std::tuple_size<Plain>::value; }) {
      return std::apply([&](auto&... parts) { return Plain{map(parts, change)...}; }, value);
    } else {
      return std::forward<Value>(value);
    }
  }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

template <class Result>
inline constexpr bool kHoldsOnlyTensors =
    std::is_same_v<Result, at::Tensor> || std::is_same_v<Result, std::vector<at::Tensor>>;
template <class... Parts>
inline constexpr bool kHoldsOnlyTensors<std::tuple<Parts...>> = (kHoldsOnlyTensors<Parts> && ...);

template <class Function, class... Arguments>
auto call_in(BlackBox box, Function& function, Arguments&&... arguments) {
  const auto see = [&](const at::Tensor& t) { return box.see(t), t; };
  ((void)BlackBox::map(arguments, see), ...);
  const auto reveal = [&](const at::Tensor& t) { return box.reveal(t); };
  auto result = function(BlackBox::map(std::forward<Arguments>(arguments), reveal)...);
  static_assert(kHoldsOnlyTensors<decltype(result)>,
                "deterministic: the function must return a tensor, or a tuple or vector of them");
  return BlackBox::map(result, [&](const at::Tensor& t) { return box.hide(t); });
}

}  // namespace internal

// Returns a function that calls `function` on plain tensors, and tracks its results.
//
//   auto simulate = deterministic([](const at::Tensor& actions) { return simulator(actions); });
//   at::Tensor reward = simulate(z);
//
// `function` is called once, for all samples, and must treat each sample on its own. Each tracked
// argument arrives plain and contiguous, with the plates of all the arguments leading, oldest
// first. Other arguments arrive as they are. It returns a tensor, or a tuple or vector of tensors,
// with those same leading dimensions. The results depend on all that the arguments depend on, and
// have gradients as far as `function` gives them.
//
// A call throws if `function` writes to a tracked argument, or if a result lacks the leading
// dimensions.
template <class Function>
[[nodiscard]] auto deterministic(Function function) {
  return [function = std::move(function)](auto&&... arguments) {
    return internal::call_in({}, function, std::forward<decltype(arguments)>(arguments)...);
  };
}

// Does what `deterministic` does, for a `function` with memory, such as an environment's step. Each
// result also depends on the arguments of every earlier call, and has their plates. It forgets
// those once a graph that they came from is closed or has ended: from then on, the
// function's state is data.
//
// Copies of the result are the same function, with the same memory. A call throws as one of
// `deterministic` does, and also if an argument has the lanes of `Coupled`.
template <class Function>
[[nodiscard]] auto stateful(Function function) {
  return [function = std::make_shared<Function>(std::move(function)),
          memory = internal::BlackBox()](auto&&... arguments) {
    return internal::call_in(memory.next_call(), *function,
                             std::forward<decltype(arguments)>(arguments)...);
  };
}

}  // namespace aleator
