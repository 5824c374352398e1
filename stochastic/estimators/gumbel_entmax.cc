#include "aleator/stochastic/estimators/gumbel_entmax.h"

#include <ATen/TensorOperators.h>

namespace aleator {

// max(scores / 2 - threshold, 0)^2, with the threshold that makes it add up to 1.
at::Tensor GumbelEntmax::to_simplex(const at::Tensor& scores) const {
  const at::Tensor x = (scores / 2).clamp_min(-2);
  // A class is positive if, with the threshold at its own height, those above add up to less
  // than 1.
  const at::Tensor sorted = std::get<0>(x.detach().sort(-1, /*descending=*/true));
  const at::Tensor ranks = sorted.new_ones(sorted.sizes()).cumsum(-1);
  const at::Tensor above =
      sorted.square().cumsum(-1) - 2 * sorted * sorted.cumsum(-1) + ranks * sorted.square();
  const at::Tensor lowest = sorted.masked_fill(above >= 1, 1).amin(-1, /*keepdim=*/true);
  const at::Tensor positive = (x >= lowest).to(x.scalar_type());

  const at::Tensor count = positive.sum(-1, /*keepdim=*/true);
  const at::Tensor centred = positive * (x - (positive * x).sum(-1, /*keepdim=*/true) / count);
  const at::Tensor lift = ((1 - centred.square().sum(-1, /*keepdim=*/true)) / count).sqrt();
  return positive * (centred + lift).square();
}

}  // namespace aleator
