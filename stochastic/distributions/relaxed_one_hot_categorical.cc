#include "aleator/stochastic/distributions/relaxed_one_hot_categorical.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/noise.h"
#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

using namespace internal;

namespace {

// As in torch, a tensor broadcasts against the logits, classes and all.
Parameter for_each_row(const Parameter& temperature) {
  const at::Tensor* t = temperature.tensor();
  if (t == nullptr || !t->defined() || t->dim() == 0) return temperature;
  TORCH_CHECK(t->size(-1) == 1,
              "RelaxedOneHotCategorical: temperature must be the same for all classes, so its last "
              "dimension must have size 1, but its shape is ",
              t->sizes());
  return t->squeeze(-1);
}

}  // namespace

RelaxedOneHotCategorical::RelaxedOneHotCategorical(const Parameter& temperature,
                                                   const at::Tensor& chances, ChanceForm form)
    : LatentFamily(
          {this, "RelaxedOneHotCategorical"},
          {classes_argument(chances, form), {"temperature", for_each_row(temperature), kPositive}},
          kUnit),
      chances_(name(), derived(0), form) {
  set_shapes(batch_shape(), chances_.classes());
}

std::shared_ptr<const Transform> RelaxedOneHotCategorical::bijection() const {
  return composed_of({StickBreakingTransform()});
}

at::Tensor RelaxedOneHotCategorical::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const at::Tensor x = wide(checked(value));
  if (validate_args()) validate_simplex(name(), value);
  require("value", "be positive in every class that has a chance",
          [&] { return (x > 0) | (chances_.log_p() == -kInf); });
  return result_for(value, log_prob_at(log_of(x)));
}

at::Tensor RelaxedOneHotCategorical::draw_latent(at::IntArrayRef sample_shape,
                                                 const OptionalGenerator& generator) const {
  const at::Tensor noise =
      standard_gumbel(empty_noise(draw_shape(sample_shape), widest_dtype(given(0))), generator);
  return weigh(wide(given(1)).reciprocal().unsqueeze(-1), noise + chances_.log_p()).log_softmax(-1);
}

at::Tensor RelaxedOneHotCategorical::value_at(const at::Tensor& latent) const {
  const at::Tensor value = rounded(latent.exp());
  return at::where(latent.isinf(), value, moved_into(value, kPositive));
}

at::Tensor RelaxedOneHotCategorical::log_prob_at(const at::Tensor& latent) const {
  const at::Tensor temperature = wide(given(1));
  const at::Tensor possible = chances_.log_p() > -kInf;
  const at::Tensor log_x = latent.where(latent.isfinite(), 0);
  const at::Tensor shares = (chances_.log_p() - temperature.unsqueeze(-1) * log_x).log_softmax(-1);
  const at::Tensor classes = wide(possible.sum(-1));
  const at::Tensor total = (shares - log_x).where(possible, 0).sum(-1) + classes.lgamma() +
                           (classes - 1) * temperature.log();
  return total.masked_fill((possible != latent.isfinite()).any(-1), -kInf);
}

}  // namespace aleator
