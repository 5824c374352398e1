#include "aleator/stochastic/internal/compiled/unscoped_samplers.h"

#include "aleator/dispatch/internal/beneath_autograd.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/stochastic/internal/record/graph_state.h"
#include "aleator/stochastic/internal/scope/sampler_mode.h"

namespace aleator::internal {

bool UnscopedSamplers::loses_gradient(const Call& call) const {
  if (!traits_of(call.op()).sampler || functions_ > 0 || !SampleHandler::stack().empty() ||
      in_custom_forward())
    return false;
  if (aten_name(call) == "_standard_gamma" && at::GradMode::is_enabled()) return false;
  const auto needs_one = [&](size_t place) {
    return call.arguments()[place].toTensor().requires_grad();
  };
  if (std::ranges::any_of(sampler_parameters(call), needs_one)) return true;
  if (at::GradMode::is_enabled() || find_compound_sampler == nullptr) return false;
  // Many of torch's distributions shift and scale plain noise under no_grad.
  const BeneathAutograd unrecorded(nullptr);
  const ModesVisible no_modes(nullptr);
  const std::optional<CompoundSampler> compound = find_compound_sampler();
  return compound && compound->sample &&
         std::ranges::any_of(compound->distribution->parameters(), &at::Tensor::requires_grad);
}

std::string_view UnscopedSamplers::sampler_behind(c10::ArrayRef<c10::IValue> values) {
  std::string_view found;
  if (samplers_.empty()) return found;
  for_each_tensor(values, [&](const at::Tensor& t) {
    const std::string_view* sampler = samplers_.find(memory_of(t));
    if (sampler != nullptr && found.empty()) found = *sampler;
  });
  return found;
}

Values UnscopedSamplers::handle(const Call& call) {
  std::string_view sampler;
  if (loses_gradient(call)) {
    sampler = call.name();
  } else if (!samplers_.empty() && !traits_of(call.op()).copies_form) {
    sampler = sampler_behind(call.arguments());
  }
  Values results = call.run();
  if (sampler.empty()) return results;
  for_each_tensor(results, [&](const at::Tensor& t) {
    if (c10::StorageImpl* memory = memory_of(t)) samplers_.at(memory, sampler);
  });
  return results;
}

void UnscopedSamplers::begin(const FunctionCall& function) {
  ++functions_;
  if (function.style == nullptr || function.style->kind != CallKind::kCost || !fault_.empty())
    return;
  const std::string_view sampler = sampler_behind(function.arguments);
  if (sampler.empty()) return;
  fault_ = c10::str("compile: the cost '", function.arguments[0].toStringRef(), "' depends on ",
                    sampler, ", whose parameters need a gradient that it does not pass on; ",
                    "draw with graph.sample, or inside a scope of the graph; or, if the value is ",
                    "only data, detach its parameters");
}

void UnscopedSamplers::end(c10::ArrayRef<c10::IValue> /*results*/, bool /*failed*/) {
  --functions_;
}

void UnscopedSamplers::check(const Graph& graph) const {
  const GraphState& state = *state_of(graph);
  TORCH_CHECK(fault_.empty() || !state.given.empty() || !state.losses.empty(), fault_);
}

}  // namespace aleator::internal
