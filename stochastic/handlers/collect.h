// The handler that gathers a model's draws.
#pragma once

#include "aleator/stochastic/site.h"

namespace aleator {

// The handler of `Graph::collect`.
class Collect final : public Handler {
 public:
  // A function that is given the name and the value of a draw.
  using Keep = std::function<void(const std::string&, const at::Tensor&)>;

  // Shows `keep` what each call of `Graph::sample` and `Graph::score` returns.
  explicit Collect(Keep keep) : keep_(std::move(keep)) {}

  at::Tensor handle(const Site& site) override {
    at::Tensor value = site.run();
    if (site.is_drawn()) keep_(site.name(), value);
    return value;
  }

 private:
  Keep keep_;
};

}  // namespace aleator
