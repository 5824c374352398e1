// A family that derives from none of Aleator's works with the estimators whose needs it states.
#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

constexpr int64_t kRuns = 600;

class OwnCoin : public Distribution {
 public:
  explicit OwnCoin(const Tensor& logits)
      : Distribution(logits.sizes()), chance_(logits, ChanceForm::kLogits) {}

  std::string name() const override { return "OwnCoin"; }
  std::vector<Tensor> parameters() const override { return {chance_.given()}; }
  Tensor log_prob(const Tensor& value) const override {
    return value * chance_.log_p() + (1 - value) * chance_.log_q();
  }
  bool has_enumerate_support() const override { return true; }
  at::ScalarType dtype() const override { return at::kDouble; }
  const BinaryProbability* coin() const override { return &chance_; }

 private:
  Tensor draw(at::IntArrayRef shape, const OptionalGenerator& generator) const override {
    const Tensor noise = empty_noise(draw_shape(shape), at::kDouble).uniform_(0, 1, generator);
    return (noise < chance_.p()).to(at::kDouble);
  }

  BinaryProbability chance_;
};

// A Poisson count.
class OwnCount : public Distribution {
 public:
  explicit OwnCount(const Tensor& rate) : Distribution(rate.sizes()), rate_(rate) {}

  std::string name() const override { return "OwnCount"; }
  std::vector<Tensor> parameters() const override { return {rate_}; }
  Tensor log_prob(const Tensor& value) const override { return Poisson(rate_).log_prob(value); }
  Tensor mean() const override { return rate_; }
  SupportKind support_kind() const override { return SupportKind::kDiscrete; }
  bool is_count() const override { return true; }
  bool has_neighbours() const override { return true; }
  Neighbours neighbours(const Tensor& drawn, Flatten flatten) const override {
    const Tensor rate = flatten(rate_, {});
    return {rate.detach(), rate.log(), flatten(drawn, {}) + 1};
  }
  int64_t most_weak_terms() const override { return 1; }
  std::vector<WeakTerm> weak_derivative(const Tensor& drawn,
                                        c10::function_ref<Tensor()> /*uniform*/) const override {
    return {{drawn + 1, rate_.flatten()}};
  }

 private:
  Tensor draw(at::IntArrayRef shape, const OptionalGenerator& generator) const override {
    return Poisson(rate_).sample(shape, generator);
  }

  Tensor rate_;
};

TEST(OwnFamily, ACoinIsEnumeratedAndRelaxed) {
  const Tensor theta = values({0.3, -1}).requires_grad_();
  const auto model = [&](Graph& graph, const Estimator& estimator) {
    const Tensor z = graph.sample("z", OwnCoin(replicated(theta, kRuns)), estimator);
    graph.add_cost("cost", z[0] * z[1]);
  };
  const Tensor exact = derivative(theta.sigmoid().prod(), theta);
  for (const Candidate& candidate : std::vector<Candidate>{Enumerate(), DisArm(), Rebar()})
    EXPECT_TRUE(is_unbiased(model, theta, exact, candidate));
}

TEST(OwnFamily, ACountIsCoupledPerturbedAndSmoothed) {
  const Tensor theta = values({2, 0.7}).requires_grad_();
  const auto model = [&](Graph& graph, const Estimator& estimator) {
    const Tensor n = graph.sample("n", OwnCount(replicated(theta, kRuns)), estimator);
    graph.add_cost("cost", n[0] + 3 * n[1]);
  };
  // Smoothed is unbiased too, since the cost is linear.
  for (const Candidate& candidate : std::vector<Candidate>{Coupled(), MeasureValued(), Smoothed()})
    EXPECT_TRUE(is_unbiased(model, theta, values({1, 3}), candidate));
}

TEST(OwnFamily, ASubclassGetsNoKernelOfItsBase) {
  struct Sub : Normal {
    using Normal::Normal;
  };
  EXPECT_EQ(Normal(0, 1).kernel(), Distribution::Kernel::kNormal);
  EXPECT_EQ(Sub(0, 1).kernel(), Distribution::Kernel::kNone);
}

}  // namespace
}  // namespace aleator::test
