#include "aleator/stochastic/estimators/gumbel_softmax.h"

namespace aleator {

at::Tensor GumbelSoftmax::to_simplex(const at::Tensor& scores) const { return scores.softmax(-1); }

}  // namespace aleator
