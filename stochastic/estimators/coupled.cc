#include "aleator/stochastic/estimators/coupled.h"

#include <ATen/ops/cat.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/bernoulli.h"
#include "aleator/stochastic/distributions/binomial.h"
#include "aleator/stochastic/distributions/geometric.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/one_hot_categorical.h"
#include "aleator/stochastic/distributions/poisson.h"
#include "aleator/stochastic/internal/credit/records.h"
#include "aleator/stochastic/internal/graph_context.h"
#include "aleator/stochastic/internal/reservoir.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"

namespace aleator::internal {
namespace {

// The draws that differ from the main path's in one variable. With V variables, change c is to the
// variable c % V.
struct Neighbours {
  Changes changes;
  // What the variable becomes.
  at::Tensor outcomes;
};

// Finds the neighbours of a draw.
class Neighbourhood {
 public:
  Neighbourhood(const Site& site, const at::Tensor& drawn)
      : context_(without_lanes(site.state().plates)),
        batch_(site.family().batch_shape()),
        drawn_(drawn) {}

  Neighbours of(const Distribution& family) const {
    const std::vector<at::Tensor> parameters = family.parameters();
    if (const auto* categorical = dynamic_cast<const Categorical*>(&family))
      return other_classes(categorical->chances());
    const at::Tensor given = flat(parameters[0]);
    const at::Tensor count = flat(drawn_);
    if (dynamic_cast<const Poisson*>(&family) != nullptr) {
      const at::Tensor rate = given.detach();
      return {{rate, given.div(above_zero(rate))}, count + 1};
    }
    if (const auto* coin = dynamic_cast<const Bernoulli*>(&family)) {
      const auto [spread, slope] = by_logit(given, coin->chance().is_logit());
      const at::Tensor other = at::rsub(count, 1);
      return {{spread, slope.mul(other - count)}, other};
    }
    if (const auto* binomial = dynamic_cast<const Binomial*>(&family)) {
      // Any one trial may turn.
      const auto [spread, slope] = by_logit(given, binomial->chance().is_logit());
      const at::Tensor failures = flat(parameters[1]) - count;
      return {{at::cat({spread * failures, spread * count}, -1), at::cat({slope, -slope}, -1)},
              at::cat({count + 1, count - 1}, -1)};
    }
    const bool is_logit = dynamic_cast<const Geometric&>(family).chance().is_logit();
    const at::Tensor failure = chance_of(given.detach(), is_logit).q();
    return {{failure * (count + 1), -by_logit(given, is_logit).second}, count + 1};
  }

 private:
  static at::Tensor above_zero(const at::Tensor& t) {
    return t.clamp_min(std::numeric_limits<float>::min());
  }

  static BinaryProbability chance_of(const at::Tensor& given, bool is_logit) {
    return {given, is_logit ? Given::kLogits : Given::kProbs};
  }

  // p (1 - p), and something with the derivative of the logit.
  static std::pair<at::Tensor, at::Tensor> by_logit(const at::Tensor& given, bool is_logit) {
    const BinaryProbability chance = chance_of(given.detach(), is_logit);
    at::Tensor spread = chance.p() * chance.q();
    return {spread, is_logit ? given : given.div(above_zero(spread))};
  }

  // [context..., variables], and then any classes.
  at::Tensor flat(const at::Tensor& t, at::IntArrayRef classes = {}) const {
    c10::DimVector shape(batch_);
    shape.append(classes.begin(), classes.end());
    c10::DimVector flattened = context_.sizes(c10::multiply_integers(batch_));
    flattened.append(classes.begin(), classes.end());
    const at::Tensor main = aligned(main_path(t), context_, std::ssize(shape));
    const c10::DimVector whole = context_.sizes(shape);
    return (main.sizes() == at::IntArrayRef(whole) ? main : main.expand(whole)).reshape(flattened);
  }

  // A change to class k weighs the derivative of its probability.
  Neighbours other_classes(const ClassProbabilities& chances) const {
    const at::Tensor given = flat(chances.normalised(), chances.classes());
    const at::Tensor p = chances.is_logit() ? given.detach().exp() : given.detach();
    const at::Tensor rest = at::rsub(p, 1).clamp_min(0);
    const at::Tensor spread = p * rest;
    const at::Tensor classes = counting(chances.classes(), p).expand(p.sizes());
    const auto by_kind = [](const at::Tensor& t) { return t.mT().flatten(-2); };
    return {{by_kind(spread.masked_fill(classes == flat(drawn_).unsqueeze(-1), 0)),
             by_kind(given.div(above_zero(chances.is_logit() ? rest : spread)))},
            by_kind(classes)};
  }

  PlateSet context_;
  at::IntArrayRef batch_;
  at::Tensor drawn_;
};

void check_coupled(const Site& site, const Distribution& family) {
  const bool is_binomial = dynamic_cast<const Binomial*>(&family) != nullptr;
  TORCH_CHECK(is_binomial || dynamic_cast<const Bernoulli*>(&family) != nullptr ||
                  dynamic_cast<const Categorical*>(&family) != nullptr ||
                  dynamic_cast<const Poisson*>(&family) != nullptr ||
                  dynamic_cast<const Geometric*>(&family) != nullptr,
              "sample '", site.name(), "': Coupled needs a Bernoulli, Categorical, Binomial, ",
              "Poisson or Geometric, which this ", family.name(),
              " is not; use Pathwise or ScoreFunction, which share their noise across its lanes");
  TORCH_CHECK(!is_binomial || !is_variable(family.parameters()[1]), "sample '", site.name(),
              "': total_count has a gradient, which Coupled cannot follow; draw this count with ",
              "Smoothed, or the one that total_count comes from with Coupled");
  const PlateSet& plates = site.state().plates;
  const auto* summed = std::ranges::find_if(plates, &is_summed_out);
  TORCH_CHECK(summed == plates.end(), "sample '", site.name(),
              "': Coupled cannot depend on the marginalized draw '", summed->name(),
              "'; make both draws with Coupled, or both with Marginalize");
}

// `drawn`, with one variable changed in each lane that restarts.
at::Tensor with_changes(const at::Tensor& drawn, const at::Tensor& outcomes,
                        const Reservoir& reservoir, const Reservoir::Choice& choice) {
  PlateSet plates = reservoir.context();
  plates.add(reservoir.plate(), "sample");
  at::Tensor changed = choice.restarts;
  if (drawn.numel() > 1) {
    const at::Tensor variables = counting(drawn.numel(), outcomes);
    changed = changed.unsqueeze(-1)
                  .logical_and(choice.change.remainder(drawn.numel()).unsqueeze(-1) == variables)
                  .view(plates.sizes(drawn.sizes()));
  }
  changed = for_the_record(changed, plates);
  // Only the main path of any other lanes was asked what it could become.
  for (const Plate& other : plates_of(drawn).where(&is_lanes)) {
    if (state_of(other).ancestry != state_of(reservoir.plate()).ancestry)
      changed =
          changed.logical_and(hide_dims(counting(other.size(), outcomes) == 0, other, "sample"));
  }
  const at::Tensor chosen = choice.change.defined() ? outcomes.gather(-1, choice.change)
                                                    : outcomes.expand(plates.sizes());
  return for_the_record(chosen, plates).where(changed, drawn);
}

}  // namespace
}  // namespace aleator::internal

aleator::Draw aleator::Coupled::draw(const Site& site) const {
  using namespace internal;
  const auto* one_hot = dynamic_cast<const OneHotCategorical*>(&site.family());
  const Distribution& family = one_hot != nullptr ? one_hot->categorical() : site.family();
  check_coupled(site, family);
  site.check_size(1);
  const at::Tensor drawn = site.sample({});
  if (!site.differentiated() || physical_of(drawn).numel() == 0) return {.value = drawn};

  if (!family.has_enumerate_support()) check_successors(site, "Coupled", drawn);
  const at::Tensor outcome = one_hot != nullptr ? drawn.argmax(-1) : drawn;
  Reservoir& reservoir = Reservoir::of(site, lanes_, drawn.device());
  auto [changes, outcomes] = Neighbourhood(site, outcome).of(family);
  if (site.mask().defined()) {
    const at::Tensor counts = aligned(main_path(site.mask()), reservoir.context(), 1);
    changes.importance = changes.importance.where(counts.to(drawn.device()), 0);
  }
  at::Tensor value =
      with_changes(outcome, outcomes, reservoir, reservoir.offer(changes, site.generator()));
  if (one_hot != nullptr)
    value = value.unsqueeze(-1).eq(counting(drawn.size(-1), outcomes)).to(drawn.scalar_type());
  return {.value = value, .first_order_only = true};
}
