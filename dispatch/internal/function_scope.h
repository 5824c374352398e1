// Lets one of Aleator's own functions appear in a trace as one call, as the user made it.
//
//   FunctionScope scope("aleator::wrap", t);
//   return scope.returns(hide(t));
//
// Every function through which values pass other than by operators needs a scope: that is how a
// trace follows the values, and how `capture` knows that it could not replay them.
#pragma once

#include <c10/util/SmallVector.h>

#include "aleator/dispatch/mode.h"

namespace aleator::internal {

// Makes a function stand out in the views of a trace. Its first argument must be a name.
struct CallStyle {
  CallKind kind;
  // Shown before that name.
  std::string_view category;
  std::string_view dot_attributes;
};

struct FunctionCall {
  std::string_view name;
  // Null, or in static storage.
  const CallStyle* style;
  std::vector<std::string_view> argument_names;
  Values arguments;
};

// A mode that is also told of functions. They nest, and it still sees the operators inside them.
class FunctionObserver : public Mode {
 public:
  // If this throws, `end` is not called.
  virtual void begin(const FunctionCall& function) = 0;
  virtual void end(c10::ArrayRef<c10::IValue> results, bool failed) = 0;
};

class FunctionScope {
 public:
  using Arguments = std::vector<std::pair<std::string_view, c10::IValue>>;

  // `arguments` returns Arguments, and is called only if a mode is on.
  template <std::invocable Make>
  FunctionScope(std::string_view name, const Make& arguments, const CallStyle* style = nullptr) {
    if (any_mode_active()) begin({name, style}, arguments());
  }
  template <std::convertible_to<c10::IValue> Value>
  FunctionScope(std::string_view name, const Value& t)
      : FunctionScope(name, [&] { return Arguments{{"t", t}}; }) {}
  // Without `returns`, the function counts as failed.
  ~FunctionScope() {
    if (!observers_.empty()) abandon();
  }
  FunctionScope(const FunctionScope&) = delete;
  FunctionScope& operator=(const FunctionScope&) = delete;

  template <class Result>
  Result returns(Result result) {
    if (!observers_.empty()) end(c10::IValue(result));
    return result;
  }

 private:
  void begin(FunctionCall function, Arguments arguments);
  void end(const c10::IValue& result);
  void abandon() noexcept;

  c10::SmallVector<FunctionObserver*, 2> observers_;
};

}  // namespace aleator::internal
