// The tensors in a value: a tensor, an optional one, or a vector, tuple or pair of such values.
#pragma once

#include <ATen/core/Tensor.h>

#include <tuple>
#include <vector>

namespace aleator::internal {

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };
template <class T>
concept ListLike = std::same_as<T, std::vector<typename T::value_type>> ||
                   std::same_as<T, c10::ArrayRef<typename T::value_type>>;

// A value of the same form, with what `change` makes of each tensor, in order. It keeps anything
// else, or if `kOnlyTensors`, does not compile.
template <bool kOnlyTensors, class T, class Change>
auto map_tree(const T& tree, const Change& change) {
  if constexpr (std::same_as<T, at::Tensor>) {
    return change(tree);
  } else if constexpr (ListLike<T>) {
    std::vector<decltype(map_tree<kOnlyTensors>(tree[0], change))> items;
    items.reserve(tree.size());
    for (const auto& item : tree) items.push_back(map_tree<kOnlyTensors>(item, change));
    return items;
  } else if constexpr (std::same_as<T, std::optional<at::Tensor>>) {
    return tree ? std::optional(change(*tree)) : std::nullopt;
  } else if constexpr (requires {
                         requires std::same_as<T,
                                               std::pair<decltype(T::first), decltype(T::second)>>;
                       }) {
    auto first = map_tree<kOnlyTensors>(tree.first, change);
    return std::pair(std::move(first), map_tree<kOnlyTensors>(tree.second, change));
  } else if constexpr (TupleLike<T>) {
    return std::apply(
        [&](const auto&... items) {
          // In braces, which evaluate from left to right.
          return std::tuple<decltype(map_tree<kOnlyTensors>(items, change))...>{
              map_tree<kOnlyTensors>(items, change)...};
        },
        tree);
  } else {
    static_assert(!kOnlyTensors, "use a tensor here, or a vector or a tuple of tensors");
    return tree;
  }
}

template <bool kOnlyTensors, class T>
std::vector<at::Tensor> tensors_of_tree(const T& tree) {
  std::vector<at::Tensor> tensors;
  map_tree<kOnlyTensors>(tree, [&](const at::Tensor& t) { return tensors.push_back(t), 0; });
  return tensors;
}

// A value like `tree`, whose tensors are those from `next` on, which moves past them.
template <class T>
auto refilled(const T& tree, const at::Tensor*& next) {
  return map_tree<false>(tree, [&](const at::Tensor& /*old*/) { return *next++; });
}

// The tensors of a function's arguments, and for each, the place of its argument.
struct FlatArguments {
  template <class... Arguments>
  explicit FlatArguments(const Arguments&... arguments) : count(sizeof...(arguments)) {
    [[maybe_unused]] size_t place = 0;
    (add(tensors_of_tree<false>(arguments), place++), ...);
  }
  void add(const std::vector<at::Tensor>& more, size_t place) {
    tensors.insert(tensors.end(), more.begin(), more.end());
    places.resize(tensors.size(), place);
  }

  size_t count;
  std::vector<at::Tensor> tensors;
  std::vector<size_t> places;
};

// Calls `f` on the arguments, with these tensors in place of theirs.
template <class Function, class... Arguments>
auto call_refilled(Function& f, const std::vector<at::Tensor>& tensors,
                   const Arguments&... arguments) {
  [[maybe_unused]] const at::Tensor* next = tensors.data();
  std::tuple<decltype(refilled(arguments, next))...> own{refilled(arguments, next)...};
  return std::apply(f, own);
}

}  // namespace aleator::internal
