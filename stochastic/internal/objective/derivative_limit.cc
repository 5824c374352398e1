#include "aleator/stochastic/internal/objective/derivative_limit.h"

#include <torch/csrc/autograd/custom_function.h>

#include "aleator/dispatch/internal/transforms.h"
#include "aleator/stochastic/distributions/validation.h"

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

std::optional<std::string> limit_of_draws(const Record& record) {
  auto draw = std::ranges::find_if(
      record.draws, [](const DrawRecord& one) { return one.limit != OrderLimit::kNone; });
  if (draw == record.draws.end()) {
    if (!record.dropped_scores) return std::nullopt;
    draw = record.draws.begin() + static_cast<int64_t>(newest_source(record.dropped_scores).index);
  }
  return c10::str(
      "surrogate: ", draw->estimator, ", which drew '", draw->name,
      "', gives only first derivatives, in reverse mode; for others, ",
      draw->limit == OrderLimit::kNone   ? "call log_prob without detach_parameters"
      : draw->limit == OrderLimit::kKink ? "draw with Pathwise, as this density has a kink"
      : draw->limit == OrderLimit::kRule
          ? "end episodes with a mask, and use a Critic without bootstrap, terminated and truncated"
          : "draw with ScoreFunction, Enumerate or UnorderedSet");
}

std::optional<std::string> limit_of_costs(const Record& record) {
  const auto cost = std::ranges::find_if(
      record.costs, [](const CostRecord& one) { return one.dependence.continuity().is_kinked; });
  if (cost == record.costs.end()) return std::nullopt;
  return c10::str("surrogate: the cost '", cost->name,
                  "' gives only first derivatives, since a continuous draw passes a kink such as "
                  "relu, abs, clamp or max, whose derivative jumps; use a smooth function such as "
                  "softplus; draw with ScoreFunction, if the parameters come before the draw; or "
                  "leave that part out with ignore_jumps()");
}

}  // namespace

at::Tensor first_order_only(const at::Tensor& value, const std::string& message) {
  return FirstOrderOnly::apply(value, message);
}

at::Tensor limit_derivatives(at::Tensor surrogate, const Record& record) {
  std::optional<std::string> message = limit_of_draws(record);
  TORCH_CHECK(!message || !has_tangents(), message.value_or(""));
  if (!message) message = limit_of_costs(record);
  if (!message) return surrogate;
  if (in_transform()) {
    // No Function can stand guard there, so nothing must be able to ask for a second derivative.
    TORCH_CHECK(derivative_transforms() < 2 && !beneath_transforms(surrogate).requires_grad(),
                *message, "; under torch.func, use one derivative, of detached parameters");
    return surrogate;
  }
  if (!surrogate.requires_grad()) return surrogate;
  if (!has_tangents()) return first_order_only(surrogate, *message);
  // The tangent of a gradient is a second derivative.
  surrogate.register_hook(
      [message](const at::Tensor& /*gradient*/) { TORCH_CHECK(!has_tangents(), *message); });
  return surrogate;
}

}  // namespace aleator::internal
