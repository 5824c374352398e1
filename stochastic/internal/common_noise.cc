#include "aleator/stochastic/internal/common_noise.h"

#include <cmath>

#include "aleator/wrapper/tracked/deterministic.h"

namespace aleator::internal {
namespace {

// Adds up probabilities from below, between ends that leave out less than 10^-17. `next(k)` is the
// probability of k + 1 over that of k.
template <class LogProb, class Next>
double search_quantile(double uniform, double mean, double variance, double most, LogProb log_prob,
                       Next next) {
  if (!(variance > 0)) return mean;
  const double reach = 9 * std::sqrt(variance) + 20;
  const double last = std::min(most, mean + reach);
  double count = std::max(0.0, std::floor(mean - reach));
  for (double p = std::exp(log_prob(count)); uniform >= p && count < last; ++count) {
    uniform -= p;
    p *= next(count);
  }
  return count;
}

double poisson_quantile(double uniform, double rate) {
  return search_quantile(
      uniform, rate, rate, std::numeric_limits<double>::infinity(),
      [&](double k) { return k == 0 ? -rate : k * std::log(rate) - rate - std::lgamma(k + 1); },
      [&](double k) { return rate / (k + 1); });
}

double binomial_quantile(double uniform, double p, double n) {
  const double odds = p / (1 - p);
  const auto log_prob = [&](double k) {
    const double none = n * std::log1p(-p);
    if (k == 0) return none;
    return none + k * std::log(odds) + std::lgamma(n + 1) - std::lgamma(k + 1) -
           std::lgamma(n - k + 1);
  };
  return search_quantile(uniform, n * p, n * p * (1 - p), n, log_prob,
                         [&](double k) { return odds * (n - k) / (k + 1); });
}

}  // namespace

at::Tensor count_quantile(const at::Tensor& uniform, const at::Tensor& chance,
                          const at::Tensor& trials) {
  const auto on_plain = [](const at::Tensor& u, const at::Tensor& p, const at::Tensor& n) {
    const auto on_host = [&](const at::Tensor& t) {
      return t.detach().to(at::kCPU, at::kDouble).expand(u.sizes()).contiguous();
    };
    const at::Tensor counts = on_host(u).clone();
    const at::Tensor chances = on_host(p);
    const at::Tensor totals = n.defined() ? on_host(n) : n;
    auto* count = counts.mutable_data_ptr<double>();
    const auto* each = chances.const_data_ptr<double>();
    const double* total = n.defined() ? totals.const_data_ptr<double>() : nullptr;
    for (int64_t i = 0; i < counts.numel(); ++i) {
      count[i] = total != nullptr ? binomial_quantile(count[i], each[i], total[i])
                                  : poisson_quantile(count[i], each[i]);
    }
    return counts.to(u.options());
  };
  return deterministic(on_plain)(uniform, chance.detach(),
                                 trials.defined() ? trials.detach() : trials);
}

}  // namespace aleator::internal
