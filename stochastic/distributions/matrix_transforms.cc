#include "aleator/stochastic/distributions/matrix_transforms.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_cholesky.h>
#include <ATen/ops/tril_indices.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator {

using namespace internal;

namespace {

// [..., n (n - 1) / 2] -> [..., n, n], with zeros on and above the diagonal.
at::Tensor as_strict_triangle(const at::Tensor& x, int64_t n) {
  const at::Tensor column = counting(n, x);
  const at::Tensor row = column.unsqueeze(1);
  const at::Tensor places = (row * (row - 1)).floor_divide(2) + column;
  return at::constant_pad_nd(x, {0, 1})
      .index_select(-1, places.where(column < row, x.size(-1)).flatten())
      .unflatten(-1, {n, n});
}

at::Tensor from_strict_triangle(const at::Tensor& y) {
  const int64_t n = y.size(-1);
  const at::Tensor places = at::tril_indices(n, n, -1, y.options().dtype(at::kLong));
  return y.flatten(-2).index_select(-1, places[0] * n + places[1]);
}

// log(1 - tanh(x)^2) for each element, and the sum of those to its left: the log of the squared
// length that its row has left.
std::pair<at::Tensor, at::Tensor> log_shares(const at::Tensor& x, int64_t n) {
  const at::Tensor own = as_strict_triangle(TanhTransform().log_abs_det_jacobian(x, x), n);
  return {own, at::constant_pad_nd(own.cumsum(-1), {1, -1})};
}

// The logarithms of the diagonal of a Cholesky factor, and then what lies below that. The Jacobian
// is that of the product's lower triangle.
class FromCholeskyEntries final : public Transform {
 public:
  std::string name() const override { return "the map onto positive definite matrices"; }
  int64_t event_dim() const override { return 1; }
  int64_t image_event_dim() const override { return 2; }
  c10::DimVector forward_shape(at::IntArrayRef shape) const override {
    const int64_t n = side_of(shape.back());
    return with_last(with_last(shape.slice(0, shape.size() - 1), n), n);
  }
  c10::DimVector inverse_shape(at::IntArrayRef shape) const override {
    return with_last(shape.slice(0, shape.size() - 2), shape.back() * (shape.back() + 1) / 2);
  }
  at::Tensor operator()(const at::Tensor& x) const override {
    const int64_t n = side_of(x.size(-1));
    return PositiveDefiniteTransform()(x.slice(-1, 0, n).diag_embed() +
                                       as_strict_triangle(x.slice(-1, n), n));
  }
  at::Tensor inverse(const at::Tensor& y) const override {
    const at::Tensor square = PositiveDefiniteTransform().inverse(y);
    return at::cat({square.diagonal(0, -2, -1), from_strict_triangle(square)}, -1);
  }
  at::Tensor log_abs_det_jacobian(const at::Tensor& x, const at::Tensor& /*y*/) const override {
    const int64_t n = side_of(x.size(-1));
    return (x.slice(-1, 0, n) * (n + 1 - counting(n, x)) + kLog2).sum(-1);
  }

 private:
  static int64_t side_of(int64_t entries) {
    return std::lround(std::sqrt(0.25 + 2 * static_cast<double>(entries)) - 0.5);
  }
};

}  // namespace

std::shared_ptr<const Transform> internal::onto_positive_definite() {
  return std::make_shared<FromCholeskyEntries>();
}

c10::DimVector CorrCholeskyTransform::forward_shape(at::IntArrayRef shape) const {
  const int64_t count = shape.empty() ? -1 : shape.back();
  const int64_t n = std::lround(0.5 + std::sqrt(0.25 + 2 * std::max<double>(0, count)));
  require_shape(n * (n - 1) / 2 == count, name(), ": the shape ", shape,
                " must end in n (n - 1) / 2, for the side n of the matrix");
  return with_last(with_last(shape.slice(0, shape.size() - 1), n), n);
}

c10::DimVector CorrCholeskyTransform::inverse_shape(at::IntArrayRef shape) const {
  require_shape(shape.size() >= 2 && shape.back() == shape[shape.size() - 2], name(),
                ": the shape ", shape, " must end in a square matrix");
  return with_last(shape.slice(0, shape.size() - 2), shape.back() * (shape.back() - 1) / 2);
}

at::Tensor CorrCholeskyTransform::operator()(const at::Tensor& x) const {
  const int64_t n = forward_shape(x.sizes()).back();
  const at::Tensor lengths = moved_into((log_shares(x, n).second / 2).exp(), kPositive);
  return (as_strict_triangle(x.tanh(), n) + at::eye(n, x.options())) * lengths;
}

// With the length of the row to an element's right, tanh(x) = y / hypot(y, length).
at::Tensor CorrCholeskyTransform::inverse(const at::Tensor& y) const {
  inverse_shape(y.sizes());
  const at::Tensor from_right = y.square().flip(-1).cumsum(-1).flip(-1);
  const at::Tensor beyond = from_strict_triangle(at::constant_pad_nd(from_right, {-1, 1}));
  return (from_strict_triangle(y) * beyond.rsqrt()).asinh();
}

at::Tensor CorrCholeskyTransform::log_abs_det_jacobian(const at::Tensor& x,
                                                       const at::Tensor& /*y*/) const {
  const auto [own, before] = log_shares(x, forward_shape(x.sizes()).back());
  return sum_last((own + before / 2).tril(-1), 2);
}

at::Tensor CorrCholeskyTransform::in_range(const at::Tensor& y) const {
  const at::Tensor unit = (wide(y).square().sum(-1) - 1).abs() <= simplex_slack(y);
  return (unit & (y.diagonal(0, -2, -1) > 0) & (y.triu(1) == 0).all(-1)).all(-1);
}

at::Tensor LowerCholeskyTransform::operator()(const at::Tensor& x) const {
  return x.tril(-1) + ExpTransform()(x.diagonal(0, -2, -1)).diag_embed();
}

at::Tensor LowerCholeskyTransform::inverse(const at::Tensor& y) const {
  return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed();
}

at::Tensor PositiveDefiniteTransform::operator()(const at::Tensor& x) const {
  const at::Tensor factor = LowerCholeskyTransform()(x);
  return factor.matmul(factor.mT());
}

at::Tensor PositiveDefiniteTransform::inverse(const at::Tensor& y) const {
  return LowerCholeskyTransform().inverse(at::linalg_cholesky(y));
}

}  // namespace aleator
