#include "aleator/stochastic/distributions/internal/tails.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {
namespace {

// The tail is x^a exp(-x) / Gamma(a) over this continued fraction (DLMF 8.9), which converges fast
// far from the mean.
at::Tensor gamma_tail_fraction(const at::Tensor& a, const at::Tensor& x, Tail tail) {
  constexpr int kTerms = 16;
  at::Tensor rest = tail == Tail::kUpper ? x - a + (2 * kTerms + 1) : a + 2 * kTerms;
  for (int n = kTerms; n > 0; --n) {
    rest = tail == Tail::kUpper
               ? x - a + (2 * n - 1) - n * (n - a) / rest
               : a + (2 * n - 2) - (a + (n - 1)) * x / (a + (2 * n - 1) + n * x / rest);
  }
  return rest;
}

}  // namespace

at::Tensor tail_of_hazard(const at::Tensor& hazard, Tail tail) {
  return tail == Tail::kUpper ? -hazard : log1m_exp(-hazard);
}

at::Tensor tail_of_log_hazard(const at::Tensor& log_hazard, Tail tail) {
  const auto usual = [&](const at::Tensor& y) { return tail_of_hazard(exp_or_infinity(y), tail); };
  // Below this, 1 - exp(-h) is h to the last bit, and h itself may underflow.
  constexpr double kTiny = -40;
  return tail == Tail::kUpper ? usual(log_hazard)
                              : only_where(log_hazard > kTiny, log_hazard, 0, usual, log_hazard);
}

at::Tensor log_of_either(const at::Tensor& p, const at::Tensor& rest) {
  const at::Tensor is_small = p < 0.5;
  return only_where(is_small, p, 0.5, &log_of, rest.masked_fill(is_small, 0).neg().log1p());
}

at::Tensor gamma_tail(const at::Tensor& concentration, const at::Tensor& x, Tail tail) {
  const at::Device device = x.is_cpu() ? concentration.device() : x.device();
  const at::Tensor a = concentration.to(device);
  return tail == Tail::kLower ? a.igamma(x.to(device)) : a.igammac(x.to(device));
}

at::Tensor log_gamma_tail(const at::Tensor& concentration, const at::Tensor& x, Tail tail) {
  const at::Tensor a = wide(concentration);
  // At 0 the formulas' derivatives are not finite.
  const at::Tensor is_zero = x == 0;
  const at::Tensor y = wide(x).masked_fill(is_zero, 1);
  const at::Tensor lower = gamma_tail(a, y, Tail::kLower);
  const at::Tensor upper = gamma_tail(a, y, Tail::kUpper);
  const at::Tensor own = tail == Tail::kLower ? lower : upper;
  const at::Tensor is_far = own < 1e-30;
  const at::Tensor far_y =
      at::where(is_far, y, (tail == Tail::kLower ? a / 2 : 2 * a + 10).detach());
  const at::Tensor far =
      a * far_y.log() - far_y - a.lgamma() - gamma_tail_fraction(a, far_y, tail).log();
  const at::Tensor near =
      log_of_either(own.masked_fill(is_far, 0.25), tail == Tail::kLower ? upper : lower);
  return at::where(is_far, far, near).masked_fill(is_zero, tail == Tail::kLower ? -kInf : 0);
}

}  // namespace aleator::internal
