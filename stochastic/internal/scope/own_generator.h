#pragma once

#include "aleator/dispatch/mode.h"
#include "aleator/stochastic/distributions/distribution.h"

namespace aleator::internal {

// While it lives, samplers that were given no generator use this one. With none, it does nothing.
class [[nodiscard]] OwnGenerator final : private Mode {
 public:
  explicit OwnGenerator(OptionalGenerator generator) : generator_(std::move(generator)) {
    if (generator_) scope_.emplace(static_cast<Mode&>(*this));
  }

 private:
  Values handle(const Call& call) override;

  OptionalGenerator generator_;
  std::optional<ModeScope> scope_;
};

}  // namespace aleator::internal
