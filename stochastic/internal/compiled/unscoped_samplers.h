// Outside a scope, torch's samplers pass no gradient to their parameters, and a graph never hears
// of them. A step that is being recorded can see them, and so refuses a cost that depends on one.
#pragma once

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/trace/internal/weak_map.h"
#include "aleator/stochastic/graph.h"

namespace aleator::internal {

class UnscopedSamplers final : private FunctionObserver {
 public:
  UnscopedSamplers() = default;

  // Throws, unless the graph has given draws or losses, by which the model may score such a draw.
  void check(const Graph& graph) const;

 private:
  Values handle(const Call& call) override;
  void begin(const FunctionCall& function) override;
  void end(c10::ArrayRef<c10::IValue> results, bool failed) override;

  bool loses_gradient(const Call& call) const;
  // The first such sampler that any of them depends on; or empty.
  std::string_view sampler_behind(c10::ArrayRef<c10::IValue> values);

  WeakMap<c10::StorageImpl, std::string_view> samplers_;
  std::string fault_;
  int functions_ = 0;
  ModeScope scope_{*this};
};

}  // namespace aleator::internal
