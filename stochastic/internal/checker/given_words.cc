#include "aleator/stochastic/internal/checker/given_words.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>

#include "aleator/dispatch/mode.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/record/masks.h"
#include "aleator/wrapper/tracked/interface/independent_noise.h"

namespace aleator::internal {
namespace {

constexpr int64_t kFeatures = 3;

// Sums of terms that are symmetric about 0 if the word is true. Whatever their sizes, the total
// then passes z times the root of their squares with a chance below 2 exp(-z^2 / 2).
struct Tally {
  // `terms` is [..., features].
  void add(const at::Tensor& terms) {
    const at::Tensor rows = physical_of(terms).reshape({-1, kFeatures}).nan_to_num(0, 0, 0).cpu();
    total = total.defined() ? total + rows.sum(0) : rows.sum(0);
    squares = squares.defined() ? squares + rows.square().sum(0) : rows.square().sum(0);
  }
  bool passes(double z) const {
    return total.defined() && (total.square() > z * z * squares).any().item<bool>();
  }

  at::Tensor total;
  at::Tensor squares;
};

struct Word {
  Tally fit;
  Tally critic;
  Moments guesses;
};

// For each member of the batch: its log-probability, and two mixtures of its elements' powers.
at::Tensor features_of(const Distribution& distribution, const at::Tensor& value) {
  const at::Tensor log_prob = wide(distribution.log_prob(value));
  const at::Tensor elements = wide(value).reshape(with_last(log_prob.sizes(), -1));
  const at::Tensor factors = wide(counting(elements.size(-1), elements)).cos();
  return at::stack({log_prob, (elements * factors).sum(-1), (elements.square() * factors).sum(-1)},
                   -1);
}

// Compares each given value with a fresh draw from its distribution.
class Twins final : public Handler {
 public:
  at::Tensor handle(const Site& site) override {
    if (site.kind() != SiteKind::kGiven) return site.run();
    const std::pair key(site.name(), site.occurrence());
    at::Tensor result = site.run();
    const at::NoGradGuard no_grad;
    const DrawRecord& draw = static_cast<const GraphState&>(*site.state().graph).draws.back();
    const at::Tensor value = without_dependence(result);
    any = true;
    const bool is_off_policy =
        draw.given->log_ratio.defined() && !always(draw.given->log_ratio.abs() < 1e-3);
    if (!is_off_policy && physical_of(value).numel() > 0 && is_new(key, physical_of(value)))
      compare(site.distribution(), draw, value);
    return result;
  }

  bool any = false;
  std::map<std::string, Word> words;

 private:
  // Data that are the same in every run count once.
  bool is_new(const std::pair<std::string, int64_t>& key, const at::Tensor& value) {
    const auto [place, is_first] = constant_.try_emplace(key, value.clone());
    at::Tensor& known = place->second;
    if (known.defined() && (known.sizes() != value.sizes() ||
                            !known.isclose(value, 0, 0, /*equal_nan=*/true).all().item<bool>()))
      known.reset();
    return is_first || !known.defined();
  }

  void compare(const Distribution& distribution, const DrawRecord& draw, const at::Tensor& value) {
    const NoValidation own_draw;
    const at::Tensor mask = draw.mask.defined() ? without_dependence(draw.mask) : draw.mask;
    const at::Tensor given =
        mask.defined() ? padded_from_support(value, mask, distribution) : value;
    const at::Tensor twin = [&] {
      IndependentNoise noise(plates_of(value));
      const ModeScope scope(noise);
      const size_t own_dims = distribution.batch_shape().size() + distribution.event_shape().size();
      return distribution.sample(value.sizes().slice(0, value.dim() - own_dims));
    }();
    const at::Tensor terms = masked(
        without_dependence(features_of(distribution, given) - features_of(distribution, twin)),
        mask);
    Word& word = words[draw.name];
    word.fit.add(terms);
    if (draw.rule() == nullptr || !draw.rule()->inputs.contains("value")) return;
    // Earlier runs give the centre, which must not depend on this one's values.
    const at::Tensor guess =
        masked(wide(without_dependence(draw.rule()->inputs.at("value"))), mask);
    word.critic.add(terms *
                    (guess - (word.guesses.count() > 0 ? word.guesses.mean().item<double>() : 0)));
    word.guesses.add(physical_of(guess).mean().nan_to_num(0, 0, 0).cpu());
  }

  std::map<std::pair<std::string, int64_t>, at::Tensor> constant_;
};

}  // namespace

std::string false_word(const Experiment& experiment, const Estimator& estimator,
                       double false_alarms, c10::function_ref<bool(int64_t)> goes_on) {
  const auto twins = std::make_shared<Twins>();
  int64_t runs = 0;
  do {
    (void)experiment.graph_with(estimator, twins);
  } while (twins->any && goes_on(++runs));
  const double z = std::sqrt(
      2 * std::log(4 * kFeatures * static_cast<double>(twins->words.size()) / false_alarms));
  for (const auto& [name, word] : twins->words) {
    if (word.fit.passes(z)) {
      return c10::str("the values given for '", name,
                      "' do not fit its distribution; draw them from that very one, or give their "
                      "behavior_log_prob");
    }
    if (word.critic.passes(z))
      return c10::str("the critic of '", name,
                      "' has seen the value that it is a baseline for; compute it from the state "
                      "before that step");
  }
  return "";
}

}  // namespace aleator::internal
