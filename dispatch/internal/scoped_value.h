// The one way to pass an argument unseen, through a thread-local variable.
#pragma once

#include <utility>

namespace aleator::internal {

// Gives a variable a value for as long as this lives, and then puts the old value back.
template <class T>
class [[nodiscard]] ScopedValue {
 public:
  ScopedValue(T& variable, std::type_identity_t<T> value)
      : variable_(&variable), old_(std::exchange(variable, std::move(value))) {}
  ~ScopedValue() { *variable_ = std::move(old_); }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  T* variable_;
  T old_;
};

}  // namespace aleator::internal
