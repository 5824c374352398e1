#include "aleator/stochastic/distributions/internal/count_quantile.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <cmath>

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
  double p = std::exp(log_prob(count));
  while (uniform >= p && count < last) {
    uniform -= p;
    p *= next(count);
    ++count;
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

at::Tensor quantile_kernel(const at::Tensor& uniform, const at::Tensor& chance,
                           const std::optional<at::Tensor>& trials) {
  c10::DimVector sizes = at::infer_size_dimvector(uniform.sizes(), chance.sizes());
  if (trials) sizes = at::infer_size_dimvector(sizes, trials->sizes());
  const auto on_host = [&](const at::Tensor& t) {
    return t.to(at::kCPU, at::kDouble).expand(sizes).contiguous();
  };
  const at::Tensor counts = on_host(uniform).clone();
  const at::Tensor chances = on_host(chance);
  const at::Tensor totals = trials ? on_host(*trials) : at::Tensor();
  auto* count = counts.mutable_data_ptr<double>();
  const auto* each = chances.const_data_ptr<double>();
  const double* total = trials ? totals.const_data_ptr<double>() : nullptr;
  for (int64_t i = 0; i < counts.numel(); ++i) {
    count[i] = total != nullptr ? binomial_quantile(count[i], each[i], total[i])
                                : poisson_quantile(count[i], each[i]);
  }
  return counts.to(uniform.options());
}

}  // namespace

std::string define_count_quantile() {
  // On first use, and never undone.
  [[maybe_unused]] static const torch::Library* const defined = [] {
    auto* library = new torch::Library(torch::Library::FRAGMENT, "aleator", {}, __FILE__, __LINE__);
    library->def("count_quantile(Tensor uniform, Tensor chance, Tensor? trials) -> Tensor",
                 {at::Tag::pointwise});
    library->impl("count_quantile", c10::DispatchKey::CompositeExplicitAutograd, &quantile_kernel);
    return library;
  }();
  return "aleator::count_quantile";
}

at::Tensor count_quantile(const at::Tensor& uniform, const at::Tensor& chance,
                          const std::optional<at::Tensor>& trials) {
  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow(define_count_quantile().c_str(), "")
                             .typed<decltype(quantile_kernel)>();
  return op.call(uniform, chance.detach(), trials ? std::optional(trials->detach()) : std::nullopt);
}

}  // namespace aleator::internal
