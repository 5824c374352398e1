// Binomial and Poisson counts: by inversion where the mean is small, and otherwise by Hörmann's
// transformed rejection (1993).
#include <ATen/native/Distributions.h>

#include <cmath>
#include <numbers>

#include "aleator/dispatch/kernels/internal/counter.h"
#include "aleator/dispatch/kernels/internal/draws.h"

namespace aleator::internal {
namespace {

// Transformed rejection needs a mean of at least this.
constexpr double kLeastMean = 10;

// The uniform numbers of one element.
class Attempts {
 public:
  Attempts(uint64_t key, int64_t element)
      : key_(key + (element >> 32)), element_(static_cast<uint32_t>(element)) {}

  double next() {
    return primitives::uniform<double>(primitives::threefry(key_, element_, attempt_++));
  }

 private:
  uint64_t key_;
  uint32_t element_;
  uint32_t attempt_ = 0;
};

// `ratio(k)` is the probability of k + 1 over that of k.
template <class Ratio>
double by_inversion(Attempts attempts, double chance_of_none, Ratio ratio) {
  while (true) {
    double left = attempts.next();
    double count = 0;
    // Rounding may leave a little of the uniform number when the probabilities have run out.
    double term = chance_of_none;
    while (term > 0) {
      if (left < term) return count;
      left -= term;
      term *= ratio(count++);
    }
  }
}

// log of the Poisson probability, in a form that does not cancel where the count is near the rate.
double log_poisson(double count, double rate) {
  const double next = count + 1;
  return count * std::log1p((rate - next) / next) + (next - rate) -
         0.5 * std::log(2 * std::numbers::pi * next) - stirling_approx_tail<double>(count);
}

}  // namespace

double binomial_element(uint64_t key, int64_t element, double trials, double chance) {
  if (trials <= 0 || chance <= 0) return 0;
  if (chance >= 1) return trials;
  if (!std::isfinite(trials + chance)) return NAN;
  if (chance > 0.5) return trials - binomial_element(key, element, trials, 1 - chance);
  trials = std::floor(trials);
  Attempts attempts(key, element);
  if (trials * chance < kLeastMean) {
    const double odds = chance / (1 - chance);
    return by_inversion(attempts, std::exp(trials * std::log1p(-chance)),
                        [&](double count) { return (trials - count) * odds / (count + 1); });
  }
  const auto next = [&] { return attempts.next(); };
  BaseSampler<double, decltype(next)> sampler(next);
  return sample_binomial<double, double, decltype(next)>(trials, chance, sampler);
}

double poisson_element(uint64_t key, int64_t element, double rate, double /*unused*/) {
  if (!(rate >= 0)) return NAN;
  if (std::isinf(rate)) return rate;
  Attempts attempts(key, element);
  if (rate < kLeastMean)
    return by_inversion(attempts, std::exp(-rate),
                        [&](double count) { return rate / (count + 1); });
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = 0.02483 * b - 0.059;
  while (true) {
    const double u = attempts.next() - 0.5;
    const double v = attempts.next();
    const double margin = 0.5 - std::abs(u);
    const double count = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    if (std::log(height) <= log_poisson(count, rate)) return count;
  }
}

}  // namespace aleator::internal
