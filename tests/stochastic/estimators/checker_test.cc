#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

using ::testing::HasSubstr;

// The score function, with its gradient scaled.
struct Planted : Estimator {
  explicit Planted(double scale) : scale(scale) {}
  Draw draw(const Site& site) const override {
    const Tensor value = site.sample({});
    return {.value = value, .log_prob = scale * site.log_prob(value)};
  }
  double scale;
};

CheckReport check_coin(double logit, const std::vector<Candidate>& candidates,
                       const CheckOptions& options) {
  at::manual_seed(0);
  const Tensor theta = leaf(logit);
  const auto model = [&](Graph& graph, const Estimator& estimator) {
    graph.add_cost("cost", graph.sample("z", Bernoulli::from_logits(theta), estimator));
  };
  CheckReport report = check_estimators(model, {theta}, candidates, options);
  EXPECT_FALSE(theta.grad().defined());
  return report;
}

std::vector<Finding> findings(const CheckReport& report) {
  std::vector<Finding> all;
  for (const EstimatorCheck& check : report.checks) all.push_back(check.finding);
  return all;
}

TEST(Checker, CatchesAPlantedFivePercent) {
  const std::vector<Candidate> candidates = {Planted(1), Planted(1.05), Planted(0.95)};
  EXPECT_THAT(findings(check_coin(0, candidates, {.runs = 500, .particles = 200})),
              ElementsAre(Finding::kUnbiased, Finding::kBiased, Finding::kBiased));
  EXPECT_THAT(findings(check_coin(0, candidates, {.runs = 200})),
              ::testing::Each(Finding::kInconclusive));
}

TEST(Checker, ReportsTheKnownMoments) {
  // The estimate is 0 or 1/2, evenly.
  const CheckReport report = check_coin(0, {Planted(1), Enumerate()}, {.runs = 2500});
  const EstimatorCheck& check = report.checks[0];
  EXPECT_TRUE(close(report.reference, values({0.25})));
  EXPECT_NEAR(check.variance, 0.0625, 0.0625 * 25 / 2500);
  EXPECT_TRUE(close(check.standard_error, values({std::sqrt(check.variance / 2500)})));
  EXPECT_TRUE(close(check.z, (check.mean - 0.25) / check.standard_error));
  EXPECT_GT(check.seconds, 0);
  EXPECT_EQ(check.variance_times_seconds, check.variance * check.seconds);
  EXPECT_EQ(report.checks[1].variance, 0);
  EXPECT_EQ(report.checks[1].finding, Finding::kUnbiased);
}

TEST(Checker, DoesNotConvictForAnOutcomeThatItNeverSaw) {
  EXPECT_THAT(findings(check_coin(-12, {ScoreFunction(2), Arm(), Indecater()}, {.runs = 200})),
              ElementsAre(Finding::kInconclusive, Finding::kInconclusive, Finding::kUnbiased));
}

TEST(Checker, ASampledReferenceHasItsOwnError) {
  at::manual_seed(0);
  const Tensor theta = leaf(0);
  const auto model = [&](Graph& graph, const Estimator& estimator) {
    const Tensor noise = graph.sample("noise", Normal(scalar(1), scalar(1)));
    graph.add_cost("cost", noise * graph.sample("z", Bernoulli::from_logits(theta), estimator));
  };
  const CheckReport report =
      check_estimators(model, {theta}, {DisArm()}, {.runs = 400, .particles = 100});
  EXPECT_NEAR(report.reference_error.item<double>() / (0.25 / 200), 1, 5 / std::sqrt(2 * 400));
  EXPECT_EQ(report.checks[0].finding, Finding::kUnbiased);
}

TEST(Checker, PrintsATableWithRefusals) {
  const std::string table =
      check_coin(0, {{DisArm(), "mine\n"}, StraightThrough(), Pathwise()}, {.runs = 10}).table();
  for (const char* part : {"std. error", "mine\\n", "StraightThrough (biased by design)", "refused",
                           "Pathwise needs"}) {
    EXPECT_THAT(table, HasSubstr(part));
  }
}

TEST(Checker, BadArguments) {
  EXPECT_TRUE(fails([] { check_coin(0, {}, {.runs = 1}); }, {"check_estimators", "runs"}));
  EXPECT_TRUE(
      fails([] { check_coin(0, {}, {.reference = {values({1, 2})}}); }, {"reference", "shape"}));
  const auto continuous = [](Graph& graph, const Estimator& estimator) {
    graph.sample("z", Normal(0, 1), estimator);
  };
  EXPECT_TRUE(fails([&] { check_estimators(continuous, {leaf(0)}, {}); },
                    {"Enumerate", "give a reference"}));
  EXPECT_TRUE(fails([&] { check_estimators(continuous, {scalar(0)}, {}); }, {"requires grad"}));
}

}  // namespace
}  // namespace aleator::test
