#include "aleator/stochastic/distributions/logistic.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

Logistic::Standard Logistic::standard() const { return {0, kPi * kPi / 3, 2}; }

at::Tensor Logistic::standard_log_prob(const at::Tensor& z) const {
  return at::log_sigmoid(z) + at::log_sigmoid(-z);
}

at::Tensor Logistic::standard_cdf(const at::Tensor& z) const { return z.sigmoid(); }

at::Tensor Logistic::standard_log_tail(const at::Tensor& z, Tail tail) const {
  return at::log_sigmoid(tail == Tail::kLower ? z : -z);
}

at::Tensor Logistic::standard_icdf(const at::Tensor& u) const { return u.log() - u.neg().log1p(); }

}  // namespace aleator
