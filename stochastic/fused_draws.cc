#include "aleator/stochastic/fused_draws.h"

#include <ATen/CPUGeneratorImpl.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

#include "aleator/dispatch/compatibility.h"
#include "aleator/stochastic/distributions/bernoulli.h"
#include "aleator/stochastic/distributions/one_hot_categorical.h"
#include "aleator/stochastic/raw.h"
#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator::internal {
namespace {

using Drawn = std::pair<at::Tensor, at::Tensor>;

// Past this many parameters, torch's vectorised and threaded operators are faster.
constexpr int64_t kMostCoins = 1 << 12;
constexpr int64_t kMostClasses = 1 << 16;

// Holds the generator for as long as it lives, so make no tensor meanwhile.
class Uniforms {
 public:
  explicit Uniforms(const OptionalGenerator& generator)
      : engine_(at::get_generator_or_default<at::CPUGeneratorImpl>(
            generator, at::detail::getDefaultCPUGenerator())),
        lock_(engine_->mutex_) {}

  double next() { return static_cast<double>(engine_->random64() >> 11) * 0x1p-53; }

 private:
  at::CPUGeneratorImpl* engine_;
  std::lock_guard<std::mutex> lock_;
};

at::Tensor readable(const at::Tensor& t) { return t.is_contiguous() ? t : t.detach().contiguous(); }

// The derivative of a log-probability by a logit is the coin less its probability.
class CoinsBackward final : public torch::autograd::Node {
 public:
  CoinsBackward(const at::Tensor& logits, at::Tensor coins, c10::DimVector aligned, Rows rows,
                std::vector<double> slopes)
      : Node(torch::autograd::collect_next_edges(logits)),
        logits_(logits, /*is_output=*/false),
        coins_(std::move(coins)),
        sizes_(logits.sizes()),
        aligned_(std::move(aligned)),
        rows_(std::move(rows)),
        slopes_(std::move(slopes)) {}

  std::string name() const override { return "CoinsBackward"; }
  void release_variables() override { logits_.reset_data(); }

 private:
  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override {
    const at::Tensor& gradient = gradients[0];
    if (!gradient.defined()) return {gradient};
    if (at::GradMode::is_enabled() || !is_raw(gradient) || !can_take_short_cuts()) {
      c10::DimVector column(gradient.sizes());
      column.resize(aligned_.size(), 1);
      const at::Tensor slopes = coins_.sub(logits_.unpack().reshape(aligned_).sigmoid());
      return {slopes.mul(gradient.reshape(column)).sum_to_size(aligned_).reshape(sizes_)};
    }
    const size_t width = slopes_.size() / rows_.size();
    c10::SmallVector<double, 16> sums(c10::multiply_integers(sizes_), 0.0);
    with_numbers(readable(gradient), [&](const auto* weights) {
      for (size_t i = 0; i < rows_.size(); ++i) {
        for (size_t k = 0; k < width; ++k)
          sums[rows_[i] * width + k] += weights[i] * slopes_[i * width + k];
      }
    });
    at::Tensor result = raw_empty(sizes_, gradient.scalar_type());
    with_numbers(result, [&](auto* first) { std::ranges::copy(sums, first); });
    return {std::move(result)};
  }

  torch::autograd::SavedVariable logits_;
  at::Tensor coins_;
  c10::DimVector sizes_;
  c10::DimVector aligned_;
  Rows rows_;
  std::vector<double> slopes_;
};

Drawn flip_coins(const at::Tensor& logits, const PlateSet& plates,
                 const OptionalGenerator& generator) {
  const at::Tensor& stacked = stacked_of(logits);
  const at::Tensor coins = raw_empty(plates.sizes(logits.sizes()), logits.scalar_type());
  at::Tensor log_prob = raw_empty(plates.sizes(), logits.scalar_type());
  Rows rows = rows_within(plates, plates_of(logits));
  const int64_t width = logits.numel();
  std::vector<double> slopes(coins.numel());
  with_numbers(readable(stacked), [&]<class Real>(const Real* x) {
    // Of the rarer outcome, whose chance is precise however small; and the log of the other's.
    c10::SmallVector<std::pair<double, double>, 16> odds;
    for (int64_t i = 0; i < stacked.numel(); ++i) {
      const double ratio = std::exp(-std::abs(static_cast<double>(x[i])));
      odds.emplace_back(ratio / (1 + ratio), -std::log1p(ratio));
    }
    auto* coin = coins.mutable_data_ptr<Real>();
    auto* totals = log_prob.mutable_data_ptr<Real>();
    double* slope = slopes.data();
    Uniforms uniforms(generator);
    for (const int64_t row : rows) {
      double total = 0;
      for (int64_t i = row * width; i < (row + 1) * width; ++i) {
        const auto [chance, log_other] = odds[i];
        const bool rare = uniforms.next() < chance;
        const bool one = rare != (x[i] > 0);
        *coin++ = one;
        *slope++ = (one ? 1 : -1) * (rare ? 1 - chance : chance);
        total += rare ? log_other - std::abs(x[i]) : log_other;
      }
      *totals++ = total;
    }
  });
  if (stacked.requires_grad() && at::GradMode::is_enabled()) {
    c10::DimVector aligned(coins.sizes());
    for (int64_t i = 0; i < plates.size(); ++i) {
      if (!plates_of(logits).contains(plates[i])) aligned[i] = 1;
    }
    torch::autograd::set_history(
        log_prob, make_node<CoinsBackward>(stacked, coins, std::move(aligned), std::move(rows),
                                           std::move(slopes)));
  }
  return {coins, log_prob};
}

// By the inverse CDF.
Drawn choose_classes(const at::Tensor& log_p, bool one_hot, const PlateSet& plates,
                     const OptionalGenerator& generator) {
  const at::Tensor& stacked = stacked_of(log_p);
  const int64_t classes = log_p.size(-1);
  const int64_t variables = log_p.numel() / classes;
  const at::Tensor cdf = stacked.detach().exp().cumsum(-1, at::kDouble).contiguous();
  const at::Tensor places = raw_empty(plates.sizes({variables}), at::kLong);
  const at::Tensor value =
      one_hot ? raw_empty(plates.sizes(log_p.sizes()), log_p.scalar_type()).zero_()
              : raw_empty(plates.sizes(log_p.sizes().slice(0, log_p.dim() - 1)), at::kLong);
  auto* place = places.mutable_data_ptr<int64_t>();
  {
    const auto* sums = cdf.const_data_ptr<double>();
    Uniforms uniforms(generator);
    for (int64_t i = 0; const int64_t row : rows_within(plates, plates_of(log_p))) {
      for (int64_t variable = 0; variable < variables; ++variable, ++i) {
        const double* first = sums + (row * variables + variable) * classes;
        const double* last = first + classes - 1;
        place[i] = std::upper_bound(first, last, uniforms.next() * *last) - sums;
      }
    }
  }
  if (one_hot) {
    with_numbers(value, [&](auto* ones) {
      for (int64_t i = 0; i < places.numel(); ++i) ones[i * classes + place[i] % classes] = 1;
    });
  } else {
    std::transform(place, place + places.numel(), value.mutable_data_ptr<int64_t>(),
                   [&](int64_t at) { return at % classes; });
  }
  return {value, stacked.take(places).sum(-1)};
}

bool suits(const at::Tensor& parameter, int64_t most) {
  return is_raw(stacked_of(parameter)) && parameter.numel() > 0 &&
         stacked_of(parameter).numel() <= most && can_take_short_cuts();
}

}  // namespace

std::optional<Drawn> fused_draw(const Distribution& distribution, const PlateSet& plates,
                                const OptionalGenerator& generator) {
  // A subclass may draw in its own way.
  const std::type_info& type = typeid(distribution);
  if (type == typeid(Bernoulli)) {
    const auto& coins = static_cast<const Bernoulli&>(distribution);
    if (!coins.chance().is_logit()) return std::nullopt;
    const at::Tensor logits = coins.logits();
    return suits(logits, kMostCoins) ? std::optional(flip_coins(logits, plates, generator))
                                     : std::nullopt;
  }
  const bool one_hot = type == typeid(OneHotCategorical);
  if (!one_hot && type != typeid(Categorical)) return std::nullopt;
  const Categorical& categorical =
      one_hot ? static_cast<const OneHotCategorical&>(distribution).categorical()
              : static_cast<const Categorical&>(distribution);
  const at::Tensor& normalised = categorical.chances().normalised();
  if (!suits(normalised, kMostClasses) || normalised.scalar_type() != categorical.dtype())
    return std::nullopt;
  return choose_classes(categorical.chances().log_p(), one_hot, plates, generator);
}

}  // namespace aleator::internal
