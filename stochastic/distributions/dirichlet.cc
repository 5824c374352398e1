#include "aleator/stochastic/distributions/dirichlet.h"

#include "aleator/stochastic/distributions/internal/family.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/internal/samplers.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/distributions/transforms.h"

namespace aleator {

using namespace internal;

at::Tensor internal::simplex_mode(const at::Tensor& concentration) {
  const IgnoreJumps trusted;
  // A class of 1 beside one below 1 is the only place left for the mass.
  const at::Tensor excess = (concentration - 1).clamp_min(0);
  const at::Tensor flat = concentration == 1;
  const at::Tensor lone =
      (excess.sum(-1, /*keepdim=*/true) == 0) & (flat.sum(-1, /*keepdim=*/true) == 1);
  const at::Tensor weights = at::where(lone, flat, excess);
  return weights / weights.sum(-1, /*keepdim=*/true);
}

Dirichlet::Dirichlet(const at::Tensor& concentration)
    : LatentFamily({this, "Dirichlet"}, {{"concentration", concentration, kPositive, 1}}, kUnit) {
  TORCH_CHECK(concentration.size(-1) > 0,
              "Dirichlet: concentration must have at least one class, but has the shape ",
              concentration.sizes());
  set_shapes(batch_shape(), concentration.size(-1));
}

std::shared_ptr<const Transform> Dirichlet::bijection() const {
  return composed_of({StickBreakingTransform()});
}

at::Tensor Dirichlet::log_prob(const at::Tensor& value) const {
  const at::Tensor x = checked(value);
  if (validate_args()) validate_simplex("Dirichlet", value);
  const at::Tensor shares =
      is_moderate(given(0)) ? x : divided(wide(x), wide(x).sum(-1, /*keepdim=*/true));
  return result_for(value, log_prob_at(log_of(shares)));
}

at::Tensor Dirichlet::mean() const {
  return rounded(given(0) / given(0).sum(-1, /*keepdim=*/true));
}

at::Tensor Dirichlet::variance() const {
  const at::Tensor a = wide(given(0));
  const at::Tensor total = a.sum(-1, /*keepdim=*/true);
  return rounded(a / total * ((total - a) / total) / (total + 1));
}

at::Tensor Dirichlet::mode() const { return rounded(simplex_mode(given(0))); }

at::Tensor Dirichlet::entropy() const {
  const at::Tensor a = wide(given(0));
  const at::Tensor total = a.sum(-1);
  return rounded((a.lgamma() - (a - 1) * a.digamma()).sum(-1) - total.lgamma() +
                 (total - a.size(-1)) * total.digamma());
}

at::Tensor Dirichlet::draw_latent(at::IntArrayRef sample_shape,
                                  const OptionalGenerator& generator) const {
  return wide(log_gamma_draw(spread(given(0), draw_shape(sample_shape)), generator))
      .log_softmax(-1);
}

at::Tensor Dirichlet::value_at(const at::Tensor& latent) const {
  return moved_into(rounded(latent.exp()), kPositive);
}

at::Tensor Dirichlet::log_prob_at(const at::Tensor& latent) const {
  const at::Tensor a = is_moderate(given(0)) ? given(0) : wide(given(0));
  return (weigh(a - 1, latent) - a.lgamma()).sum(-1) + a.sum(-1).lgamma();
}

// The same draw, without the way through logarithms where that is not needed.
at::Tensor Dirichlet::draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const {
  if (!gamma_is_safe(given(0))) return LatentFamily::draw(sample_shape, generator);
  const at::Tensor parts = gamma_draw(spread(given(0), draw_shape(sample_shape)), generator);
  return moved_into(rounded(parts / parts.sum(-1, /*keepdim=*/true)), kPositive);
}

}  // namespace aleator
