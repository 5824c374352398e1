// Handlers from C++: guards, and what is built on the public headers.
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using ::testing::HasSubstr;

template <class Action>
std::string message_of(const Action& action) {
  try {
    action();
  } catch (const c10::Error& error) {
    return error.msg();
  }
  return "no error";
}

TEST(Handlers, ConditionGivesTheLikelihoodOfAMixtureOfEachDatum) {
  const at::Tensor xs = at::tensor({0.5F, -1.0F, 2.0F});
  const Plate data("data", 3);
  Graph graph;
  Graph::Outcomes values;
  const Graph::Guard collecting = graph.collect(values);
  Graph::Guard seen = graph.condition({{"x", independent(xs, 0, data)}});
  const at::Tensor z =
      graph.sample("z", Bernoulli::from_probs(0.25), Marginalize(), {.plates = {data}});
  graph.sample("x", Normal(z, 1));
  seen.close();

  const auto density = [&](double mean) { return Normal(mean, 1).log_prob(xs).exp(); };
  EXPECT_TRUE(unwrap(graph.log_marginal()).allclose((density(1) * 0.25 + density(0) * 0.75).log()));
  EXPECT_TRUE(values.at("z").at(0).is_same(z));
  EXPECT_TRUE(unwrap(values.at("x").at(0)).equal(xs));
}

TEST(Handlers, ANameThatIsNeverDrawnIsAnErrorHoweverTheGuardEnds) {
  Graph graph;
  const Substitutes values = {{"typo", std::vector{at::ones({})}}};
  Graph::Guard closed = graph.intervene(values);
  EXPECT_THAT(message_of([&] { closed.close(); }), HasSubstr("'typo'"));
  graph.add_cost("cost", 1);

  EXPECT_THAT(message_of([&] {
                const Graph::Guard unwound = graph.intervene(values);
                TORCH_CHECK(false, "the model's own error");
              }),
              HasSubstr("own error"));
  graph.add_cost("cost", 1);

  {
    const Graph::Guard destroyed = graph.intervene(values);
  }
  EXPECT_THAT(message_of([&] { graph.add_cost("cost", 1); }), HasSubstr("'typo'"));
  EXPECT_THAT(message_of([&] { graph.backward(); }), HasSubstr("'typo'"));
}

class Scale final : public Handler {
 public:
  explicit Scale(double factor) : factor_(factor) {}
  at::Tensor handle(const Site& site) override {
    return site.with_value(site.value() * factor_).run();
  }

 private:
  double factor_;
};

TEST(Handlers, GuardsMayEndInAnyOrder) {
  Graph graph;
  Graph::Guard doubled = graph.handle(std::make_shared<Scale>(2));
  Graph::Guard tripled = graph.handle(std::make_shared<Scale>(3));
  graph.add_cost("both", 1);
  doubled.close();
  graph.add_cost("inner", 1);
  tripled.close();
  graph.add_cost("neither", 1);
  const auto costs = graph.costs();
  EXPECT_EQ(costs.at("both").item<double>(), 6);
  EXPECT_EQ(costs.at("inner").item<double>(), 3);
  EXPECT_EQ(costs.at("neither").item<double>(), 1);
}

// Draws two values, and at its second call keeps the second of them twice.
class KeepSecond final : public Estimator {
 public:
  Draw draw(const Site& site) const override {
    auto& plate = site.shared<std::optional<Plate>>();
    const at::Tensor weights = at::full(2, 0.5);
    plate = plate ? ext::resampled(*plate, at::tensor({1, 1}, at::kLong), weights)
                  : ext::resampled(site, "kept", weights);
    return {.value = wrap(at::tensor({1.0, 10.0}), *plate)};
  }
};

TEST(Links, AnOlderValueFollowsAResampledPlate) {
  Graph graph;
  const at::Tensor first = graph.sample("first", Normal(0, 1), KeepSecond());
  const at::Tensor second = graph.sample("second", Normal(0, 1), KeepSecond());
  EXPECT_TRUE(unwrap(first + second).equal(at::tensor({11.0, 20.0})));
  EXPECT_THAT(
      message_of([] { ext::resampled(Plate("plain", 2), at::zeros(2, at::kLong), at::ones(2)); }),
      HasSubstr("previous must be"));
}

}  // namespace
}  // namespace aleator::test
