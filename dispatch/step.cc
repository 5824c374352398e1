#include "aleator/dispatch/step.h"

namespace aleator::internal {

void Step::begin(CallKind kind, std::string_view name, Arguments arguments) {
  StepCall step{kind, name};
  for (auto& [argument_name, value] : arguments) {
    step.argument_names.push_back(argument_name);
    step.arguments.push_back(std::move(value));
  }
  try {
    ModesVisible::for_each([&](Mode& mode) {
      if (auto* watcher = dynamic_cast<StepWatcher*>(&mode)) {
        watcher->begin(step);
        watchers_.push_back(watcher);
      }
    });
  } catch (...) {
    abandon();
    throw;
  }
}

void Step::end(const c10::IValue& result) {
  const ModesVisible no_modes(nullptr);
  while (!watchers_.empty()) watchers_.pop_back_val()->end(result, /*failed=*/false);
}

void Step::abandon() noexcept {
  const ModesVisible no_modes(nullptr);
  while (!watchers_.empty()) {
    try {
      watchers_.pop_back_val()->end({}, /*failed=*/true);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the step's own error is on its way.
    }
  }
}

}  // namespace aleator::internal
