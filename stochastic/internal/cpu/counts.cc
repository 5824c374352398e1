#include "aleator/stochastic/internal/cpu/counts.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/stochastic/distributions/binomial.h"
#include "aleator/stochastic/distributions/internal/large_counts.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/stochastic/internal/cpu/fused.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal::cpu {
namespace {

// For each element of the draws, its place in a parameter, which is a scalar or has the batch
// shape.
Rows places_in(const at::Tensor& parameter, const PlateSet& plates, int64_t width) {
  Rows rows = rows_within(plates, plates_of(parameter));
  if (width == 1) return rows;
  Rows places;
  places.reserve(rows.size() * width);
  for (const int64_t row : rows) {
    for (int64_t k = 0; k < width; ++k)
      places.push_back(parameter.numel() == 1 ? row : row * width + k);
  }
  return places;
}

std::vector<double> numbers_at(const at::Tensor& physical, const Rows& places) {
  std::vector<double> numbers(places.size());
  with_numbers(readable(physical), [&](const auto* first) {
    std::ranges::transform(places, numbers.begin(), [&](int64_t place) { return first[place]; });
  });
  return numbers;
}

double log_factorial(double count) {
  static const auto* const known = [] {
    auto* table = new std::array<double, 4096>();
    for (size_t k = 0; k < table->size(); ++k)
      (*table)[k] = std::lgamma(static_cast<double>(k) + 1);
    return table;
  }();
  return count < static_cast<double>(known->size()) ? (*known)[static_cast<size_t>(count)]
                                                    : std::lgamma(count + 1);
}

// One number for each element of the draws.
class BinomialDraws {
 public:
  BinomialDraws(const Distribution& binomial, const Distribution::Trials& trials,
                const PlateSet& plates, const OptionalGenerator& generator)
      : is_logit_(trials.chance.is_logit()),
        chance_(trials.chance.given()),
        trials_(trials.count),
        width_(c10::multiply_integers(binomial.batch_shape())),
        places_(places_in(chance_, plates, width_)),
        given_(numbers_at(physical_of(chance_), places_)),
        totals_(numbers_at(physical_of(trials_), places_in(trials_, plates, width_))),
        counts_(given_.size()) {
    const auto size = std::ssize(counts_);
    std::ranges::transform(given_, counts_.begin(), [&](double x) { return rarer(x); });
    std::vector<double> rare(size);
    Draws<double>{
        Sampler::kBinomial, next_key(generator), {{{totals_.data(), 1}, {counts_.data(), 1}}}}
        .fill(rare.data(), size);
    for (int64_t i = 0; i < size; ++i)
      counts_[i] = is_success_rarer(given_[i]) ? rare[i] : totals_[i] - rare[i];
    value_ = tensor_of(counts_, plates.sizes(binomial.batch_shape()), binomial.dtype());
  }

  const at::Tensor& value() const { return value_; }

  at::Tensor log_prob(const PlateSet& plates) && {
    std::vector<double> sums(counts_.size() / width_);
    std::vector<double> derivatives(counts_.size());
    for (size_t i = 0; i < counts_.size(); ++i) {
      const bool upright = is_success_rarer(given_[i]);
      const double chance = rarer(given_[i]);
      const double rare = upright ? counts_[i] : totals_[i] - counts_[i];
      const double rest = totals_[i] - rare;
      sums[i / width_] += log_factorial(totals_[i]) - log_factorial(rare) - log_factorial(rest) +
                          (rare > 0 ? rare * std::log(chance) : 0) + rest * std::log1p(-chance);
      const double derivative = is_logit_ ? rare - totals_[i] * chance
                                          : (rare > 0 ? rare / chance : 0) - rest / (1 - chance);
      derivatives[i] = upright ? derivative : -derivative;
    }
    at::Tensor result = tensor_of(sums, plates.sizes(), value_.scalar_type());
    if (physical_of(chance_).requires_grad() && at::GradMode::is_enabled()) {
      set_fused_history(result, physical_of(chance_),
                        {first_derivative(std::move(derivatives)), by_operators(plates)});
    }
    return result;
  }

 private:
  bool is_success_rarer(double x) const { return x < (is_logit_ ? 0 : 0.5); }
  double rarer(double x) const {
    return is_logit_ ? 1 / (1 + std::exp(std::abs(x))) : std::min(x, 1 - x);
  }

  decltype(Fused::gradients) first_derivative(std::vector<double> derivatives) {
    return [derivatives = std::move(derivatives), places = std::move(places_), width = width_](
               const at::Tensor& gradient, c10::ArrayRef<at::Tensor> inputs,
               c10::ArrayRef<bool> /*wanted*/) {
      std::vector<double> sums(inputs[0].numel());
      with_numbers(gradient, [&](const auto* weights) {
        for (size_t i = 0; i < derivatives.size(); ++i)
          sums[places[i]] += weights[i / width] * derivatives[i];
      });
      return std::vector{tensor_of(sums, inputs[0].sizes(), inputs[0].scalar_type())};
    };
  }

  // It keeps no plate, since a plate's weights may keep this very node.
  decltype(Fused::by_operators) by_operators(const PlateSet& plates) {
    c10::DimVector lined_up = plates.sizes();
    for (int64_t i = 0; i < plates.size(); ++i) {
      if (!plates_of(chance_).contains(plates[i])) lined_up[i] = 1;
    }
    lined_up.push_back(chance_.numel());
    return
        [lined_up, sizes = plates.sizes(width_), is_logit = is_logit_, totals = std::move(totals_),
         counts = std::move(counts_)](c10::ArrayRef<at::Tensor> inputs) {
          const NoValidation own_draw;
          const auto make = is_logit ? &Binomial::from_logits : &Binomial::from_probs;
          const at::ScalarType dtype = inputs[0].scalar_type();
          return make(tensor_of(totals, sizes, dtype), inputs[0].reshape(lined_up))
              .log_prob(tensor_of(counts, sizes, dtype))
              .sum(-1);
        };
  }

  bool is_logit_;
  at::Tensor chance_;
  at::Tensor trials_;
  int64_t width_;
  Rows places_;
  std::vector<double> given_;
  std::vector<double> totals_;
  std::vector<double> counts_;
  at::Tensor value_;
};

}  // namespace

std::optional<Drawn> draw_counts(const Distribution& binomial, const PlateSet& plates,
                                 const OptionalGenerator& generator, bool scored) {
  if (binomial.kernel() != Distribution::Kernel::kTrials || has_tangents()) return std::nullopt;
  const Distribution::Trials trials = binomial.trials().value();
  if (scored && may_be_large(trials.count)) return std::nullopt;
  const std::vector<at::Tensor> parameters = {trials.chance.given(), trials.count};
  const TensorLock lock(parameters);
  const int64_t width = c10::multiply_integers(binomial.batch_shape());
  PlateSet own;
  for (const at::Tensor& parameter : parameters) {
    if (!can_read(physical_of(parameter)) || parameter.scalar_type() != binomial.dtype() ||
        (parameter.numel() != 1 && parameter.numel() != width) ||
        !plates.includes(plates_of(parameter))) {
      return std::nullopt;
    }
    own.add(plates_of(parameter), "sample");
  }
  // Operators draw along the parameters' plates first.
  const bool in_order = std::equal(own.begin(), own.end(), plates.begin());
  const Range countable{0, 2 / epsilon_of(binomial.dtype()), true, false, true};
  const Range& possible = trials.chance.is_logit() ? kAnyNumber : kUnit;
  if (!in_order || width == 0 || plates.count() == 0 || (scored && is_variable(parameters[1])) ||
      !always_in(parameters[1], countable) || !always_in(parameters[0], possible) ||
      !FastPathScope::take(FastPath::kBinomial)) {
    return std::nullopt;
  }
  BinomialDraws draws(binomial, trials, plates, generator);
  at::Tensor value = draws.value();
  return Drawn(std::move(value), scored ? std::move(draws).log_prob(plates) : at::Tensor());
}

}  // namespace aleator::internal::cpu
