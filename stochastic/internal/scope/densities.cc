#include "aleator/stochastic/internal/scope/densities.h"

#include "aleator/dispatch/internal/operators.h"
#include "aleator/stochastic/distributions/bernoulli.h"
#include "aleator/stochastic/distributions/binomial.h"
#include "aleator/stochastic/distributions/dirichlet.h"
#include "aleator/stochastic/distributions/gamma.h"
#include "aleator/stochastic/distributions/normal.h"
#include "aleator/stochastic/distributions/poisson.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

// Indices into the last dimension, drawn in turn by their weights, as `multinomial` does.
class WeightedIndices final : public Distribution {
 public:
  WeightedIndices(const at::Tensor& weights, bool replaced)
      : Distribution(weights.sizes().slice(0, weights.dim() - 1)),
        weights_(at_least_float(weights)),
        replaced_(replaced) {}

  std::string name() const override { return "multinomial"; }
  std::vector<at::Tensor> parameters() const override { return {weights_}; }

  at::Tensor log_prob(const at::Tensor& indices) const override {
    const at::Tensor chosen = weights_.gather(-1, indices);
    if (replaced_) return chosen.log().sub(weights_.sum(-1, /*keepdim=*/true).log());
    // What was left at each turn is added up from the end, where a subtraction would cancel.
    const at::Tensor never = weights_.scatter(-1, indices, 0).sum(-1, /*keepdim=*/true);
    const at::Tensor left = chosen.flip(-1).cumsum(-1).flip(-1).add(never);
    // Once the positive weights run out, torch goes on with the others, and no parameter has a say.
    const at::Tensor spent = chosen.eq(0);
    return chosen.masked_fill(spent, 1).log().sub(left.masked_fill(spent, 1).log());
  }

 private:
  at::Tensor draw(at::IntArrayRef /*sample_shape*/,
                  const OptionalGenerator& /*generator*/) const override {
    lacks("sample");
  }

  at::Tensor weights_;
  bool replaced_;
};

Parameter parameter_named(const Call& call, std::string_view name) {
  const c10::IValue& value = *argument_named(call, name);
  return value.isTensor() ? Parameter(value.toTensor()) : Parameter(value.toDouble());
}

}  // namespace

AnyDistribution distribution_of(const Call& call) {
  // The sampler checks its own parameters.
  const NoValidation unchecked;
  const std::string_view name = aten_name(call);
  const at::Tensor& first = call.arguments()[sampler_parameters(call)[0]].toTensor();
  if (name.starts_with("bernoulli")) return Bernoulli::from_probs(first);
  if (name == "binomial") return Binomial::from_probs(first, parameter_named(call, "prob"));
  if (name == "normal") return Normal(parameter_named(call, "mean"), parameter_named(call, "std"));
  if (name == "poisson") return Poisson(first);
  if (name == "_standard_gamma") return Gamma(first, 1);
  if (name == "_sample_dirichlet") return Dirichlet(first);
  TORCH_INTERNAL_ASSERT(name == "multinomial");
  TORCH_CHECK(first.dim() > 0, "multinomial: the weights must have 1 or 2 dimensions");
  return WeightedIndices(first, argument_named(call, "replacement")->toBool() ||
                                    argument_named(call, "num_samples")->toSymInt() == 1);
}

}  // namespace aleator::internal
