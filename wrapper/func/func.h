// `vmap`, `grad`, `jacobian` and `hessian`, as in Python's `torch.func`. Each takes a function and
// returns one, so they nest.
//
//   const auto loss = [](const at::Tensor& w, const at::Tensor& x) { return w.dot(x).square(); };
//   at::Tensor each = vmap(grad(loss), {std::nullopt, 0})(w, batch);  // a gradient for each datum
//
// An argument or a result is a tensor, an optional one, or a vector, tuple or pair of them, at any
// depth. Any other argument is passed on as a copy. Tensors may be tracked, and results keep their
// plates and their dependence. For a module's parameters, see `functional_call`.
#pragma once

#include <c10/util/FunctionRef.h>

#include <optional>

#include "aleator/wrapper/func/internal/trees.h"

namespace aleator {

// For each argument of a `vmap`, the dimension to map over, or `std::nullopt` for none.
using InDims = std::vector<std::optional<int64_t>>;

namespace internal {

using FlatFunction = c10::function_ref<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;

std::vector<at::Tensor> run_vmap(FlatFunction f, const FlatArguments& arguments,
                                 const InDims& in_dims, int64_t out_dim);
// For each result of `f`, its derivative by each tensor of the arguments at the `chosen` places, in
// that order. With `of_scalar`, there must be one result, with no dimension.
std::vector<at::Tensor> run_jacobian(FlatFunction f, const FlatArguments& arguments,
                                     c10::ArrayRef<size_t> chosen, bool of_scalar);

// Gives `run` the function of flat tensors. Returns what that does, and a result of `f`'s, for its
// form.
template <class Function, class Run, class... Arguments>
auto run_flat(Function f, const Run& run, const Arguments&... arguments) {
  std::optional<decltype(call_refilled(f, {}, arguments...))> form;
  const auto flat = [&](const std::vector<at::Tensor>& tensors) {
    return tensors_of_tree<true>(form.emplace(call_refilled(f, tensors, arguments...)));
  };
  std::vector<at::Tensor> results = run(flat, FlatArguments(arguments...));
  return std::pair(std::move(results), *std::move(form));
}

template <bool kOfScalar, size_t... kChosen, class Function>
auto derivative_of(Function f) {
  return [f = std::move(f)](const auto&... arguments) {
    static_assert(((kChosen < sizeof...(arguments)) && ...), "the function has no such argument");
    const auto run = [](FlatFunction flat, const FlatArguments& all) {
      return run_jacobian(flat, all, {kChosen...}, kOfScalar);
    };
    const auto [results, form] = run_flat(f, run, arguments...);
    const auto all = std::tie(arguments...);
    const auto chosen = std::tie(std::get<kChosen>(all)...);
    const at::Tensor* next = results.data();
    return map_tree<true>(form, [&](const at::Tensor& /*result*/) {
      auto each = map_tree<true>(chosen, [&](const at::Tensor& /*argument*/) { return *next++; });
      if constexpr (sizeof...(kChosen) == 1) {
        return std::get<0>(std::move(each));
      } else {
        return each;
      }
    });
  };
}

}  // namespace internal

// Returns a function that gives what `f` would for each index of a dimension, stacked along
// `out_dim`. It calls `f` once, with that dimension hidden as a plate. `in_dims` has an entry for
// each argument; without it, every tensor is mapped over its first dimension. Each index gets noise
// of its own, from factories such as `randn` too.
//
// The function throws if no tensor is mapped, if the mapped dimensions differ in size, for what a
// plate refuses, such as `item()`, and for a graph's draw that all indices would share.
template <class Function>
auto vmap(Function f, InDims in_dims = {}, int64_t out_dim = 0) {
  return [f = std::move(f), in_dims = std::move(in_dims), out_dim](const auto&... arguments) {
    const auto run = [&](internal::FlatFunction flat, const internal::FlatArguments& all) {
      return internal::run_vmap(flat, all, in_dims, out_dim);
    };
    const auto [results, form] = internal::run_flat(f, run, arguments...);
    const at::Tensor* next = results.data();
    return internal::refilled(form, next);
  };
}

// Returns a function that gives the gradient of `f`, which returns a scalar. `grad(f)` is by the
// first argument, and has its form. `grad<1>(f)` is by the second, and `grad<0, 1>(f)` gives a
// tuple.
//
// Under plates, each sample gets its own gradient. That takes one backward pass for the plates of
// the arguments and of any `vmap` around it. Another plate of the result, or one that `f` mixes,
// costs a row of a Jacobian for each index, so pass tracked tensors as arguments.
//
// `f` must not write to those arguments. The result can be differentiated again, unless gradients
// are off. No `.grad` changes. The function throws under inference mode, and for an argument or a
// result that is not floating-point.
template <size_t kFirst = 0, size_t... kOthers, class Function>
auto grad(Function f) {
  return internal::derivative_of<true, kFirst, kOthers...>(std::move(f));
}

// Returns a function that gives the Jacobian of `f`, by the arguments that `grad` would choose. Its
// shape is the result's, and then the argument's. For several results, each has all that `grad`
// would return. It calls `f` once, and takes all rows in one backward pass, on a plate.
template <size_t kFirst = 0, size_t... kOthers, class Function>
auto jacobian(Function f) {
  return internal::derivative_of<false, kFirst, kOthers...>(std::move(f));
}

// Returns a function that gives the Hessian of `f`: the Jacobian of its Jacobian.
template <size_t kFirst = 0, size_t... kOthers, class Function>
auto hessian(Function f) {
  return jacobian<kFirst, kOthers...>(jacobian<kFirst, kOthers...>(std::move(f)));
}

}  // namespace aleator
