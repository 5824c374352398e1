#include "aleator/stochastic/internal/cpu/draws.h"

#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal::cpu {
namespace {

// Past this many parameters, torch's vectorised and threaded operators are faster.
constexpr int64_t kMostCoins = 1 << 12;
constexpr int64_t kMostClasses = 1 << 16;

// What `counter_rand_like` would draw, when the plates that a parameter lacks are the sample shape.
struct Noise {
  Noise(const PlateSet& plates, const PlateSet& parameter_plates, int64_t variables,
        const OptionalGenerator& generator)
      : numbers(static_cast<size_t>(plates.count()) * variables) {
    PlateSet added = plates;
    for (const Plate& plate : parameter_plates) added = added.without(plate);
    draws = static_cast<int64_t>(added.count());
    draw = rows_within(plates, added);
    Draws<double>{Sampler::kUniform, next_key(generator)}.fill(numbers.data(), std::ssize(numbers));
  }

  c10::SmallVector<double, 16> numbers;
  // The size of the sample shape, and for each index of the plates, its place in that.
  int64_t draws;
  Rows draw;
};

// The derivative of a log-probability by a logit is the coin less its probability.
class BernoulliLogProbBackward final : public torch::autograd::Node {
 public:
  BernoulliLogProbBackward(const at::Tensor& logits, at::Tensor coins, c10::DimVector aligned,
                           Rows rows, std::vector<double> derivatives)
      : Node(torch::autograd::collect_next_edges(logits)),
        logits_(logits, /*is_output=*/false),
        coins_(std::move(coins)),
        sizes_(logits.sizes()),
        aligned_(std::move(aligned)),
        rows_(std::move(rows)),
        derivatives_(std::move(derivatives)) {}

  std::string name() const override { return "BernoulliLogProbBackward"; }
  void release_variables() override { logits_.reset_data(); }

 private:
  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override {
    const at::Tensor& gradient = gradients[0];
    if (!gradient.defined()) return {gradient};
    if (at::GradMode::is_enabled() || !can_read(gradient) || has_tangents()) {
      c10::DimVector column(gradient.sizes());
      column.resize(aligned_.size(), 1);
      const at::Tensor derivatives = coins_.sub(logits_.unpack().reshape(aligned_).sigmoid());
      return {derivatives.mul(gradient.reshape(column)).sum_to_size(aligned_).reshape(sizes_)};
    }
    const size_t width = derivatives_.size() / rows_.size();
    c10::SmallVector<double, 16> sums(c10::multiply_integers(sizes_), 0.0);
    with_numbers(readable(gradient), [&](const auto* weights) {
      for (size_t i = 0; i < rows_.size(); ++i) {
        for (size_t k = 0; k < width; ++k)
          sums[rows_[i] * width + k] += weights[i] * derivatives_[i * width + k];
      }
    });
    at::Tensor result = empty(sizes_, gradient.scalar_type());
    with_numbers(result, [&](auto* first) { std::ranges::copy(sums, first); });
    return {std::move(result)};
  }

  torch::autograd::SavedVariable logits_;
  at::Tensor coins_;
  c10::DimVector sizes_;
  c10::DimVector aligned_;
  Rows rows_;
  std::vector<double> derivatives_;
};

Drawn flip_coins(const at::Tensor& logits, const PlateSet& plates,
                 const OptionalGenerator& generator) {
  const at::Tensor& physical = physical_of(logits);
  const at::Tensor coins = empty(plates.sizes(logits.sizes()), logits.scalar_type());
  at::Tensor log_prob = empty(plates.sizes(), logits.scalar_type());
  Rows rows = rows_within(plates, plates_of(logits));
  const int64_t width = logits.numel();
  const Noise noise(plates, plates_of(logits), width, generator);
  std::vector<double> derivatives(coins.numel());
  with_numbers(readable(physical), [&]<class Real>(const Real* x) {
    // Of the rarer outcome, whose chance is precise however small; and the log of the other's.
    c10::SmallVector<std::pair<double, double>, 16> odds;
    for (int64_t i = 0; i < physical.numel(); ++i) {
      const double ratio = std::exp(-std::abs(static_cast<double>(x[i])));
      odds.emplace_back(ratio / (1 + ratio), -std::log1p(ratio));
    }
    auto* coin = coins.mutable_data_ptr<Real>();
    auto* totals = log_prob.mutable_data_ptr<Real>();
    double* derivative = derivatives.data();
    for (size_t sample = 0; sample < rows.size(); ++sample) {
      const int64_t row = rows[sample];
      const double* uniform = &noise.numbers[(row * noise.draws + noise.draw[sample]) * width];
      double total = 0;
      for (int64_t i = row * width; i < (row + 1) * width; ++i) {
        const auto [chance, log_other] = odds[i];
        const bool rare = *uniform++ < chance;
        const bool one = rare != (x[i] > 0);
        *coin++ = one;
        *derivative++ = (one ? 1 : -1) * (rare ? 1 - chance : chance);
        total += rare ? log_other - std::abs(x[i]) : log_other;
      }
      *totals++ = total;
    }
  });
  if (physical.requires_grad() && at::GradMode::is_enabled()) {
    c10::DimVector aligned(coins.sizes());
    for (int64_t i = 0; i < plates.size(); ++i) {
      if (!plates_of(logits).contains(plates[i])) aligned[i] = 1;
    }
    torch::autograd::set_history(
        log_prob, make_node<BernoulliLogProbBackward>(physical, coins, std::move(aligned),
                                                      std::move(rows), std::move(derivatives)));
  }
  return {coins, log_prob};
}

// By the inverse CDF.
Drawn choose_classes(const at::Tensor& log_p, bool one_hot, const PlateSet& plates,
                     const OptionalGenerator& generator) {
  const at::Tensor& physical = physical_of(log_p);
  const int64_t classes = log_p.size(-1);
  const int64_t variables = log_p.numel() / classes;
  const at::Tensor cdf = physical.detach().exp().cumsum(-1, at::kDouble).contiguous();
  const at::Tensor places = empty(plates.sizes({variables}), at::kLong);
  const at::Tensor value =
      one_hot ? empty(plates.sizes(log_p.sizes()), log_p.scalar_type()).zero_()
              : empty(plates.sizes(log_p.sizes().slice(0, log_p.dim() - 1)), at::kLong);
  auto* place = places.mutable_data_ptr<int64_t>();
  const auto* sums = cdf.const_data_ptr<double>();
  const Noise noise(plates, plates_of(log_p), variables, generator);
  const Rows rows = rows_within(plates, plates_of(log_p));
  for (int64_t i = 0; i < places.numel(); ++i) {
    const int64_t variable = rows[i / variables] * variables + i % variables;
    const double uniform = noise.numbers[variable * noise.draws + noise.draw[i / variables]];
    const double* first = sums + variable * classes;
    const double* last = first + classes - 1;
    place[i] = std::upper_bound(first, last, uniform * *last) - sums;
  }
  if (one_hot) {
    with_numbers(value, [&](auto* ones) {
      for (int64_t i = 0; i < places.numel(); ++i) ones[i * classes + place[i] % classes] = 1;
    });
  } else {
    std::transform(place, place + places.numel(), value.mutable_data_ptr<int64_t>(),
                   [&](int64_t at) { return at % classes; });
  }
  return {value, physical.take(places).sum(-1)};
}

bool suits(const at::Tensor& parameter, int64_t most) {
  return can_read(physical_of(parameter)) && physical_of(parameter).numel() > 0 &&
         physical_of(parameter).numel() <= most && !has_tangents();
}

}  // namespace

std::optional<Drawn> sample_with_log_prob(const Distribution& distribution, const PlateSet& plates,
                                          const OptionalGenerator& generator) {
  const Distribution::Kernel kernel = distribution.kernel();
  if (kernel == Distribution::Kernel::kCoin) {
    const at::Tensor logits = distribution.coin()->given();
    if (!distribution.coin()->is_logit() || logits.scalar_type() != distribution.dtype())
      return std::nullopt;
    const TensorLock lock(logits);
    const double each = plates.count() / plates_of(logits).count() * logits.numel();
    if (!suits(logits, kMostCoins) || each >= kMostCoins ||
        !FastPathScope::take(FastPath::kBernoulli)) {
      return std::nullopt;
    }
    return flip_coins(logits, plates, generator);
  }
  if (kernel != Distribution::Kernel::kClasses) return std::nullopt;
  const bool one_hot = distribution.hot_index() != nullptr;
  const Distribution& index = one_hot ? *distribution.hot_index() : distribution;
  const at::Tensor normalised = index.class_table()->normalised();
  const TensorLock lock(normalised);
  if (!suits(normalised, kMostClasses) || normalised.scalar_type() != index.dtype() ||
      !FastPathScope::take(FastPath::kCategorical)) {
    return std::nullopt;
  }
  return choose_classes(index.class_table()->log_p(), one_hot, plates, generator);
}

}  // namespace aleator::internal::cpu
