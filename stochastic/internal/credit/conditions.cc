#include "aleator/stochastic/internal/credit/conditions.h"

#include <torch/csrc/autograd/custom_function.h>

#include "aleator/dispatch/internal/transforms.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Joins a gradient to the surrogate, so that differentiating it with respect to anything comes
// here.
struct NoSecondDerivative : torch::autograd::Function<NoSecondDerivative> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& gradient,
                            const at::Tensor& /*surrogate*/, const std::string& message) {
    context->saved_data["message"] = message;
    return gradient.clone();
  }
  static variable_list backward(AutogradContext* context, const variable_list& /*gradients*/) {
    TORCH_CHECK(false, context->saved_data["message"].toStringRef());
  }
};

struct FirstOrderOnly : torch::autograd::Function<FirstOrderOnly> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& surrogate,
                            const std::string& message) {
    context->saved_data["message"] = message;
    context->save_for_backward({surrogate});
    return surrogate.clone();
  }
  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    if (!at::GradMode::is_enabled()) return {gradients[0], {}};
    return {NoSecondDerivative::apply(gradients[0], context->get_saved_variables()[0],
                                      context->saved_data["message"].toStringRef()),
            {}};
  }
};

}  // namespace

void Conditions::add(const Site& site, const Draw& draw, size_t index) {
  differentiates_credits_ |= draw.differentiates_credits;
  if (!first_order_draw_) {
    kinked_ = !draw.value.requires_grad() && site.distribution().has_kink();
    if ((draw.first_order_only || kinked_) && site.differentiated()) first_order_draw_ = index;
  }
  if (draw.exact) return;
  for (const Plate& plate : plates_of(draw.value)) {
    if (is_weighted(plate) && std::ranges::count(site.plates(), plate) == 0) {
      weighted_.try_emplace(state_of(plate).ancestry,
                            Weighted{index, draw.probes, state_of(plate).of_lanes});
    }
  }
}

bool Conditions::probes(const Plate& plate) const {
  const auto found = weighted_.find(state_of(plate).ancestry);
  return found != weighted_.end() && found->second.probes;
}

void Conditions::check_cost(const std::string& name, const Dependence& dependence,
                            const std::vector<DrawRecord>& draws) {
  const auto check_mixing = [&](const Source& source) {
    for (const uint64_t ancestry : source.mixed) {
      const auto found = weighted_.find(ancestry);
      if (found == weighted_.end()) continue;
      const DrawRecord& draw = draws[found->second.draw];
      TORCH_CHECK(!found->second.of_lanes, "add_cost '", name, "': Coupled would be biased, ",
                  "because the cost depends on a reduction over the lanes of '", draw.name,
                  "', which are alternatives to one path and no samples; leave their plate on the ",
                  "cost, and log with average()");
      TORCH_CHECK(
          false, "add_cost '", name, "': ", draw.estimator, " would be biased, because the ",
          "cost depends on a reduction over the samples of '", draw.name, "', which are not ",
          "independent draws of equal weight; leave their plate on the cost, and log with ",
          "average(), or draw with ScoreFunction; for -log of a probability, draw with ",
          "Marginalize, and use factor() and log_marginal()");
    }
  };
  if (!weighted_.empty()) for_each_source(dependence.sources(), check_mixing, &checked_sources_);
  const auto check_lost = [&](const Source& source) {
    const DrawRecord& draw = draws[source.index];
    // Those are warned of.
    TORCH_CHECK(
        draw.found.by_scope, "add_cost '", name, "': ", draw.estimator,
        " would be biased, because the ", "cost has no differentiable path to '", draw.name,
        "', which reaches it only through ",
        "a comparison, an integer, rounding, a black box or item(); draw with ",
        "ScoreFunction; to stop the gradient on purpose, detach() the value, and log it with "
        "average()");
  };
  for_each_source(dependence.paths().lost(), check_lost, &checked_lost_);
  const auto check_detached = [&](const Source& source) {
    const DrawRecord& draw = draws[source.index];
    TORCH_CHECK(!draw.differentiates_credits, "add_cost '", name, "': ", draw.estimator,
                " would be biased, because it needs the cost's true gradient, and a value that ",
                "depends on '", draw.name, "' was detached; draw with Relax or ScoreFunction");
  };
  if (differentiates_credits_) {
    for_each_source(dependence.paths().detached, check_detached, &checked_detached_);
  }
}

at::Tensor Conditions::limit_derivatives(at::Tensor surrogate,
                                         const std::vector<DrawRecord>& draws) const {
  if (!first_order_draw_ && !dropped_score_) return surrogate;
  const DrawRecord& draw = draws[first_order_draw_ ? *first_order_draw_ : *dropped_score_];
  const std::string message =
      c10::str("surrogate: ", draw.estimator, ", which drew '", draw.name,
               "', gives only first derivatives, in reverse mode; for others, ",
               !first_order_draw_ ? "call log_prob without detach_parameters"
               : kinked_          ? "draw with Pathwise, as this density has a kink"
               : draw.is_reshaped ? "end episodes with a mask, and leave out the Critic's "
                                    "bootstrap, terminated and truncated"
                                  : "draw with ScoreFunction, Enumerate or UnorderedSet");
  TORCH_CHECK(!has_tangents(), message);
  if (in_transform()) {
    // No Function can stand guard there, so nothing must be able to ask for a second derivative.
    TORCH_CHECK(derivative_transforms() < 2 && !beneath_transforms(surrogate).requires_grad(),
                message, "; under torch.func, use one derivative, of detached parameters");
    return surrogate;
  }
  return surrogate.requires_grad() ? FirstOrderOnly::apply(surrogate, message) : surrogate;
}

}  // namespace aleator::internal
