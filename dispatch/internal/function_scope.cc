#include "aleator/dispatch/internal/function_scope.h"

namespace aleator::internal {

void FunctionScope::begin(FunctionCall function, Arguments arguments) {
  for (auto& [argument_name, value] : arguments) {
    function.argument_names.push_back(argument_name);
    function.arguments.push_back(std::move(value));
  }
  try {
    ModesVisible::for_each([&](Mode& mode) {
      if (auto* observer = dynamic_cast<FunctionObserver*>(&mode)) {
        observer->begin(function);
        observers_.push_back(observer);
      }
    });
  } catch (...) {
    abandon();
    throw;
  }
}

void FunctionScope::end(const c10::IValue& result) {
  const ModesVisible no_modes(nullptr);
  while (!observers_.empty()) observers_.pop_back_val()->end(result, /*failed=*/false);
}

void FunctionScope::abandon() noexcept {
  const ModesVisible no_modes(nullptr);
  while (!observers_.empty()) {
    try {
      observers_.pop_back_val()->end({}, /*failed=*/true);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the function's own error is on its way.
    }
  }
}

}  // namespace aleator::internal
