// One fixture for every family. Each statistical check allows 5 standard errors.
#include "tests/stochastic/distributions/cases.h"

namespace aleator::test {
namespace {

constexpr int64_t kDraws = 40'000;

using Method = std::function<Tensor(const Distribution&)>;

Numbers numbers_in(const Tensor& t) {
  const Tensor flat = t.detach().to(at::kDouble).contiguous();
  return {flat.const_data_ptr<double>(), flat.const_data_ptr<double>() + flat.numel()};
}

// Undefined if the distribution lacks it.
Tensor attempt(const Method& method, const Distribution& distribution) {
  try {
    return method(distribution);
  } catch (const c10::NotImplementedError&) {
    return {};
  }
}

bool listed(const std::vector<size_t>& indices, size_t i) {
  return std::ranges::count(indices, i) > 0;
}

// One column for each element of an event or a parameter.
Tensor columns_of(const Tensor& draws) {
  return draws.reshape({draws.size(0), -1}).to(at::kDouble);
}

::testing::AssertionResult have_means(const Tensor& draws, const Tensor& expected) {
  const Numbers means = numbers_in(expected);
  for (size_t i = 0; i < means.size(); ++i) {
    auto result = has_mean(columns_of(draws).select(1, static_cast<int64_t>(i)), means[i]);
    if (!result) return result << " in element " << i;
  }
  return ::testing::AssertionSuccess();
}

class Families : public ::testing::TestWithParam<FamilyCase> {
 protected:
  // Every method that takes no value or this one.
  static std::vector<Method> methods_at(const Tensor& x) {
    return {[=](const Distribution& d) { return d.log_prob(x); },
            [=](const Distribution& d) { return d.prob(x); },
            [=](const Distribution& d) { return d.cdf(x); },
            [=](const Distribution& d) {
              return d.icdf(
                  at::full_like(x, 0.3, x.is_floating_point() ? x.scalar_type() : at::kDouble));
            },
            &Distribution::mean,
            &Distribution::variance,
            &Distribution::mode,
            &Distribution::entropy};
  }

  // The parameters, repeated along a batch, so that each draw has a gradient of its own.
  Tensors for_each_draw() const {
    Tensors batched = family_.tensors();
    for (size_t i = 0; i < batched.size(); ++i) {
      c10::DimVector shape = {kDraws};
      shape.append(batched[i].sizes().begin(), batched[i].sizes().end());
      batched[i] = batched[i].expand(shape).clone().requires_grad_(!listed(family_.whole, i));
    }
    return batched;
  }

  double mass_between(double low, double high) const {
    // Simpson's rule, on a scale that crowds the points towards both ends.
    constexpr int kSteps = 400;
    double sum = 0;
    for (int i = 0; i <= kSteps; ++i) {
      const double s = static_cast<double>(i) / kSteps;
      const double x = low + (high - low) * s * s * (3 - 2 * s);
      sum += (i % 2 == 1 ? 4 : 2) * 6 * s * (1 - s) * family_.density(flat_, {x});
    }
    return sum * (high - low) / (3 * kSteps);
  }

  // Whether the draws fall as often as the textbook density says.
  ::testing::AssertionResult fit(const Tensor& draws) const {
    const auto often_enough = [&](const Tensor& hits, double chance) {
      const double error = std::sqrt(chance * (1 - chance) / kDraws);
      return std::abs(hits.to(at::kDouble).mean().item<double>() - chance) <= 5 * error;
    };
    const Tensor pilot = columns_of(distribution_->sample({200}));
    if (distribution_->support_kind() == SupportKind::kDiscrete) {
      for (const Tensor& outcome : std::get<0>(at::unique_dim(pilot, 0)).unbind()) {
        const double chance = family_.density(flat_, numbers_in(outcome));
        if (chance * kDraws > 100 && !often_enough((columns_of(draws) == outcome).all(1), chance)) {
          return ::testing::AssertionFailure() << "at " << outcome;
        }
      }
    } else if (distribution_->event_shape().empty()) {
      const Numbers edges = numbers_in(std::get<0>(pilot.flatten().sort()).slice(0, 5, 200, 21));
      for (size_t i = 0; i + 1 < edges.size(); ++i) {
        if (!often_enough((draws > edges[i]) & (draws <= edges[i + 1]),
                          mass_between(edges[i], edges[i + 1]))) {
          return ::testing::AssertionFailure() << "above " << edges[i];
        }
      }
    }
    // For vectors too: under the right law, and to first order only then, every score has mean 0.
    const NoValidation others_draws;
    const Tensors batched = for_each_draw();
    const Tensor log_prob = family_.make(batched)->log_prob(draws);
    for (size_t i = 0; i < batched.size(); ++i) {
      if (listed(family_.whole, i) || listed(family_.bounds, i)) continue;
      auto result = have_means(derivative(log_prob, batched[i]), at::zeros_like(batched[i][0]));
      if (!result) return result << " of the score of parameter " << i;
    }
    return ::testing::AssertionSuccess();
  }

  const FamilyCase& family_ = GetParam();
  const Numbers flat_ = family_.flat();
  const AnyDistribution distribution_ = family_.make(family_.tensors());
};

TEST_P(Families, DensityIsTheTextbooks) {
  const Tensor draws = distribution_->sample({20});
  Numbers expected;
  for (const Tensor& x : draws.unbind()) expected.push_back(family_.density(flat_, numbers_in(x)));
  EXPECT_TRUE(close(distribution_->log_prob(draws), values(expected).log(), 1e-9));
  EXPECT_TRUE(close(distribution_->prob(draws), values(expected), 1e-9));
}

TEST_P(Families, GradientsAreFiniteDifferences) {
  const Tensors given = family_.tensors();
  for (const Method& method : methods_at(distribution_->sample({3}))) {
    const Tensor usual = attempt(method, *distribution_);
    if (!usual.defined() || !usual.isfinite().all().item<bool>()) continue;
    for (size_t i = 0; i < given.size(); ++i) {
      if (listed(family_.whole, i)) continue;
      const auto at = [&](const Tensor& parameter) {
        Tensors moved = given;
        moved[i] = parameter;
        return method(*family_.make(moved)).sum().to(at::kDouble);
      };
      const Tensor variable = given[i].clone().requires_grad_();
      const Tensor step = random(variable.sizes()).sign() * 1e-6;
      const Tensor slope = attempt(
          [&](const Distribution&) { return (derivative(at(variable), variable) * step).sum(); },
          *distribution_);
      if (!slope.defined()) {
        // torch cannot differentiate the incomplete gamma function by its shape, and says so.
        EXPECT_THAT(family_.name, ::testing::ContainsRegex("Gamma|Chi2"));
        continue;
      }
      EXPECT_TRUE(
          close(slope.detach() / 1e-6, (at(given[i] + step) - at(given[i] - step)) / 2e-6, 1e-6))
          << "parameter " << i;
    }
  }
}

TEST_P(Families, DrawsFitAndAPlantedBiasDoesNot) {
  EXPECT_TRUE(fit(distribution_->sample({kDraws})));
  Tensors biased = family_.tensors();
  // A flat ContinuousBernoulli and a nearly exponential tail hardly feel their last parameter.
  Tensor& last = biased[family_.name.starts_with("GeneralizedPareto") ? 1 : biased.size() - 1];
  last.view(-1)[0] *= family_.name.ends_with("_flat") || family_.name == "OneHotCategorical" ||
                              family_.name.starts_with("Relaxed")
                          ? 2.0
                          : 1.2;
  EXPECT_FALSE(fit(family_.make(biased)->sample({kDraws})));
}

TEST_P(Families, StatisticsAreThoseOfItsDraws) {
  const auto [draws, log_prob] = distribution_->sample_with_log_prob({kDraws});
  EXPECT_TRUE(close(log_prob, distribution_->log_prob(draws), 1e-6));
  if (family_.moments) {
    EXPECT_TRUE(have_means(draws, distribution_->mean()));
    EXPECT_TRUE(have_means((draws - distribution_->mean()).square(), distribution_->variance()));
  }
  if (const Tensor entropy = attempt(&Distribution::entropy, *distribution_); entropy.defined()) {
    EXPECT_TRUE(has_mean(-log_prob, entropy.item<double>()));
  }
  if (const Tensor mode = attempt(&Distribution::mode, *distribution_);
      mode.defined() && family_.name != "Uniform") {
    EXPECT_GE(distribution_->log_prob(mode).item<double>(), log_prob.max().item<double>() - 1e-12);
  }
  if (distribution_->has_enumerate_support()) {
    EXPECT_TRUE(close(distribution_->prob(distribution_->enumerate_support()).sum(), scalar(1)));
  }
}

TEST_P(Families, CdfCountsItsDrawsAndIcdfUndoesIt) {
  const Tensor draws = distribution_->sample({kDraws});
  const Tensor points = draws.slice(0, 0, 4);
  const Tensor below =
      attempt([&](const Distribution& d) { return d.cdf(points); }, *distribution_);
  if (!below.defined()) return;
  EXPECT_TRUE(have_means(draws.unsqueeze(1) <= points, below));
  EXPECT_TRUE(close(distribution_->cdf(values({-INFINITY, -1e300, 1e300, INFINITY})),
                    values({0, 0, 1, 1})));
  const Tensor back = attempt([&](const Distribution& d) { return d.icdf(below); }, *distribution_);
  EXPECT_TRUE(!back.defined() || close(back, points, 1e-8));
}

TEST_P(Families, RsampleGradientsAreThoseOfItsMoments) {
  if (!Pathwise::fits(*distribution_)) {
    EXPECT_TRUE(fails([&] { Graph().sample("z", *distribution_, Pathwise()); }, {"Pathwise"}));
    return;
  }
  const Tensors batched = for_each_draw();
  const AnyDistribution each = family_.make(batched);
  const Tensor draws = each->rsample();
  EXPECT_FALSE(each->sample().requires_grad());
  for (const Tensor& parameter : batched) {
    const auto slopes = [&](const Tensor& t) { return derivative(t, parameter); };
    if (family_.moments) {
      EXPECT_TRUE(have_means(slopes(draws), slopes(each->mean())[0]));
      EXPECT_TRUE(
          have_means(slopes(draws.square()), slopes(each->variance() + each->mean().square())[0]));
    } else {
      // Without known moments, the score function gives the derivative of a bounded mean.
      const Tensor bounded = columns_of(draws).square().add(1).reciprocal().sum(1);
      const Tensor score = bounded.detach() * each->log_prob(draws.detach());
      EXPECT_TRUE(have_means(slopes(bounded - score), at::zeros_like(parameter[0])));
    }
  }
}

TEST_P(Families, ShapesBroadcast) {
  for (const int64_t rows : {2, 0}) {
    Tensors given = family_.tensors();
    for (size_t i = 0; i < given.size(); ++i) {
      c10::DimVector shape = i == 0 ? c10::DimVector{rows, 1} : c10::DimVector{3};
      shape.append(given[i].sizes().begin(), given[i].sizes().end());
      given[i] = given[i].expand(shape);
    }
    const AnyDistribution d = family_.make(given);
    const int64_t columns = given.size() > 1 ? 3 : 1;
    ASSERT_THAT(d->batch_shape(), ElementsAre(rows, columns));
    ASSERT_EQ(d->event_shape(), distribution_->event_shape());
    const Tensor draws = d->sample({4, 5});
    EXPECT_THAT(draws.sizes().slice(0, 4), ElementsAre(4, 5, rows, columns));
    EXPECT_EQ(draws.sizes().slice(4), d->event_shape());
    EXPECT_THAT(d->sample_with_log_prob({4}).second.sizes().vec(), ElementsAre(4, rows, columns));
    if (rows > 0) {
      EXPECT_FALSE(at::equal(draws.select(2, 0), draws.select(2, 1)));
    }
    if (rows > 0 && columns > 1) {
      EXPECT_FALSE(at::equal(draws.select(3, 0), draws.select(3, 1)));
    }
    for (const Method& method : methods_at(distribution_->sample())) {
      const Tensor one = attempt(method, *distribution_);
      if (!one.defined()) continue;
      c10::DimVector shape = {rows, columns};
      shape.append(one.sizes().begin(), one.sizes().end());
      EXPECT_TRUE(close(method(*d), one.expand(shape)));
    }
  }
}

TEST_P(Families, TakesAnyFloatingDtype) {
  for (const at::ScalarType dtype : {at::kFloat, at::kHalf, at::kBFloat16}) {
    Tensors given = family_.tensors();
    Tensors exact;
    for (Tensor& t : given) exact.push_back((t = t.to(dtype)).to(at::kDouble));
    const AnyDistribution d = family_.make(given);
    const Tensor draws = d->sample({500});
    EXPECT_EQ(draws.scalar_type(), family_.name == "Categorical" ? at::kLong : dtype);
    EXPECT_TRUE(d->log_prob(draws).isfinite().all().item<bool>()) << dtype;
    const NoValidation rounded_draws;
    const Tensor x = draws.slice(0, 0, 3);
    const std::vector<Method> wide = methods_at(x.to(at::kDouble));
    for (size_t i = 0; const Method& method : methods_at(x)) {
      const Tensor expected = attempt(wide[i++], *family_.make(exact));
      if (!expected.defined() || !expected.is_floating_point()) continue;
      EXPECT_TRUE(close(method(*d), expected.to(dtype),
                        dtype == at::kFloat  ? 2e-5
                        : dtype == at::kHalf ? 1e-2
                                             : 8e-2))
          << dtype << " method " << i;
    }
  }
}

TEST_P(Families, BadArgumentsAreNamed) {
  const std::string name = distribution_->name();
  // These pass their parameters on to a part, which names itself.
  const bool composite =
      name == "Independent" || name == "MixtureSameFamily" || name == "TransformedDistribution";
  for (size_t i = 0; i < family_.parameters.size(); ++i) {
    Tensors given = family_.tensors();
    given[i].view(-1)[0] = NAN;
    EXPECT_TRUE(fails([&] { family_.make(given); }, {composite ? "" : name + ": ", " must "})) << i;
    const NoValidation unchecked;
    EXPECT_NO_THROW(family_.make(given));
  }
  Tensor value = distribution_->sample().to(at::kDouble).clone();
  value.view(-1)[0] = NAN;
  EXPECT_TRUE(fails([&] { distribution_->log_prob(value); },
                    {composite ? "" : name + ": ", "value must "}));
  EXPECT_TRUE(fails([&] { distribution_->log_prob(Tensor()); }, {name, "value"}));
  EXPECT_TRUE(fails([&] { distribution_->sample({-1}); }, {name, "sample_shape"}));
}

TEST_P(Families, TakesPlatedParameters) {
  const Tensors given = family_.tensors();
  const Tensor x = distribution_->sample();
  const Plate plate("n", 40);
  for (size_t i = 0; i < given.size(); ++i) {
    Graph graph;
    const Tensor earlier = graph.sample("earlier", Bernoulli::from_probs(scalar(0.5)));
    const Tensor scales = listed(family_.whole, i) ? at::ones({40}, at::kDouble)
                                                   : at::linspace(1, 1 + 1e-4, 40, at::kDouble);
    Tensors plated = given;
    plated[i] = given[i] * wrap(scales, plate) + 0 * earlier;
    const AnyDistribution d = family_.make(plated);
    Tensors last = given;
    last[i] = given[i] * scales[-1];
    for (const Method& method : methods_at(x)) {
      const Tensor expected = attempt(method, *family_.make(last));
      if (expected.defined()) {
        EXPECT_TRUE(close(unwrap(method(*d), plate)[-1], expected));
      }
    }
    // Shared noise would leave these nearly equal.
    for (const Tensor& draws : {d->sample(), graph.sample("z", *d, ScoreFunction())}) {
      EXPECT_GT(columns_of(unwrap(draws, plate)).std(0).max().item<double>(), 0.01) << i;
    }
    graph.add_cost("constant", scalar(1));
    EXPECT_THAT(graph.credit_table(), ::testing::ContainsRegex("constant +\\(none\\)"));
  }
}

TEST_P(Families, AGeneratorAloneDecidesItsDraws) {
  const auto draw = [&](uint64_t seed) {
    return distribution_->sample({50}, at::detail::createCPUGenerator(seed));
  };
  const Tensor state = at::detail::getDefaultCPUGenerator().get_state();
  const Tensor first = draw(1);
  EXPECT_FALSE(at::equal(first, draw(2)));
  EXPECT_TRUE(close(
      distribution_->sample_with_log_prob({50}, at::detail::createCPUGenerator(1)).first, first));
  const Trace watching;
  EXPECT_TRUE(at::equal(first, draw(1)));
  EXPECT_TRUE(at::equal(state, at::detail::getDefaultCPUGenerator().get_state()));
}

TEST_P(Families, KlIsTheMeanLogRatio) {
  const auto [draws, log_p] = distribution_->sample_with_log_prob({kDraws});
  for (const FamilyCase& other : family_cases()) {
    Tensors given = other.tensors();
    for (size_t i = 0; i < given.size(); ++i) {
      given[i] *= listed(other.whole, i)              ? 1
                  : listed(other.bounds, i) && i == 0 ? 0.1
                  : i % 2 == 0                        ? 1.2
                                                      : 1.4;
    }
    if (other.name == "Binomial" || other.name == "NegativeBinomial") given[1] *= 0.5;
    const AnyDistribution q = other.make(given);
    if (q->event_shape() != distribution_->event_shape()) continue;
    const Tensor kl =
        attempt([&](const Distribution& p) { return kl_divergence(p, *q); }, *distribution_);
    if (!kl.defined()) continue;
    if (kl.isfinite().item<bool>()) {
      EXPECT_TRUE(has_mean(log_p - q->log_prob(draws), kl.item<double>())) << "to " << other;
    } else {
      EXPECT_EQ(kl.item<double>(), INFINITY) << "to " << other;
      // A few of these tails leave q's support too rarely to be seen.
      const bool rare = other.name == "Pareto" || family_.name == "Pareto";
      EXPECT_TRUE(rare || fails([&] { q->log_prob(draws); }, {"value must"})) << "to " << other;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, Families, ::testing::ValuesIn(family_cases()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace aleator::test
