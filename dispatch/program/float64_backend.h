// A second opinion on libtorch.
#pragma once

#include "aleator/dispatch/program/backend.h"

namespace aleator {

// A back end that has the core operators as plain loops over doubles. It computes each call in
// float64, and rounds the result to the dtype that torch gives. Tensors are only its containers: no
// kernel of torch's touches a value. It is slow. It knows:
//
// - Elementwise, in place too: add, sub, rsub, mul, div, pow, maximum, minimum, neg, abs, square,
//   sqrt, reciprocal, floor, exp, expm1, log, log1p, sin, cos, tanh, sigmoid, relu.
// - Comparisons: eq, ne, lt, le, gt, ge, logical_not, logical_and, logical_or, logical_xor, where.
// - Products and sums: matmul, mm, bmm, mv, dot, linear, sum, mean.
// - Views: t, transpose, permute, expand, broadcast_to, unsqueeze, select, slice, view, reshape,
//   detach.
// - Others: clone, contiguous, to, copy_, fill_, zero_, item.
//
// A call throws for any other operator, for a tensor that is not plain, real and on the CPU, and if
// it would lose a gradient.
class Float64Backend : public Backend {
 public:
  Values run(const Call& call) const override;
};

}  // namespace aleator
