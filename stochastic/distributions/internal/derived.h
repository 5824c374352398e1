// A tensor that a distribution works out from its arguments when it is made.
#pragma once

#include <functional>
#include <memory>

#include "aleator/stochastic/distributions/internal/range.h"

namespace aleator::internal {

// A distribution of a model's parameters may be kept while they are trained. What it derives from
// one would then be stale, and its history freed, so that is worked out afresh for each use.
class Derived {
 public:
  Derived(at::Tensor value) : value_(std::move(value)) {}

  at::Tensor get() const { return again_ ? (*again_)() : value_; }
  // As it was when it was made, for its shape and dtype, and for checks.
  const at::Tensor& first() const { return value_; }

  // `checked` is `function(first())`.
  template <class Function>
  Derived then(at::Tensor checked, Function function) const {
    Derived result(std::move(checked));
    if (again_ || is_trained())
      result.again_ = std::make_shared<std::function<at::Tensor()>>(
          [from = *this, function] { return function(from.get()); });
    return result;
  }
  template <class Function>
  Derived then(Function function) const {
    return then(function(value_), function);
  }

 private:
  bool is_trained() const {
    return value_.requires_grad() && is_plain(value_) &&
           (value_.is_view() ? value_._base().is_leaf() : value_.is_leaf());
  }

  at::Tensor value_;
  std::shared_ptr<const std::function<at::Tensor()>> again_;
};

}  // namespace aleator::internal
