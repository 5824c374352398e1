// The rules by which a graph records its losses, which are credited to no draw.
#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/record/recorder.h"
#include "aleator/wrapper/tracked/interface/tensors.h"
#include "aleator/wrapper/tracked/reduce.h"

namespace aleator::internal {
namespace {

constexpr CallStyle kLossStyle{CallKind::kCost, "loss", R"(, style=filled, fillcolor="#fde3c8")"};

// An estimator's weights carry its draw's gradient, which a loss must not get.
at::Tensor over_weighted_samples(at::Tensor value) {
  for (int64_t i = plates_of(value).size() - 1; i >= 0; --i) {
    const Plate plate = plates_of(value)[i];
    if (!is_of_samples(plate) || has_equal_weights(plate)) continue;
    const at::Tensor weights = without_dependence(main_path(weights_of(plate))).detach();
    value =
        without_dependence(aleator::sum(zero_where_weightless(value, weights).mul(weights), plate));
    i = plates_of(value).size();
  }
  return value;
}

}  // namespace

at::Tensor record_loss(GraphState& graph, const Site& site) {
  const std::string& name = site.name();
  const at::Tensor& loss = site.value();
  check_open(graph, site);
  FunctionScope scope(
      "aleator::add_loss", [&] { return FunctionScope::Arguments{{"name", name}, {"loss", loss}}; },
      &kLossStyle);
  const TensorLock lock(loss);
  Dependence dependence = dependence_of(loss);
  at::Tensor value = main_path(graph.apply_mask(site, scalar_for_the_record(site), dependence));
  graph.check_own(dependence, "add_loss", name);
  for (const Plate& plate : plates_of(value)) {
    TORCH_CHECK(!is_summed_out(plate), "add_loss '", name,
                "': it depends on the marginalized draw '", plate.name(),
                "', which only a cost can be summed over; give it to add_cost");
  }
  if (!plates_of(value).has_equal_weights()) graph.note_cleared("the loss", name, value);
  value = over_weighted_samples(std::move(value));
  if (!at::GradMode::is_enabled() &&
      (loss.requires_grad() || graph.owner->checkpoints().in_function()))
    graph.note({&kCostWithoutGrad, call_named("add_loss", name), {name}});
  graph.losses.push_back({name, scope.returns(std::move(value)), dependence.paths().attached});
  return loss;
}

}  // namespace aleator::internal
