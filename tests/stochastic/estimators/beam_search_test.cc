#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {
namespace {

constexpr int64_t kLength = 3;

// A recurrent model over three tokens, of which 0 may end the sequence. `draw` gives a token.
void write(const Tensor& theta, const std::function<Tensor(const Tensor& logits)>& draw,
           const std::function<void(const Tensor&)>& pay) {
  Tensor state = theta[0];
  Tensors tokens;
  for (int64_t step = 0; step < kLength; ++step) {
    tokens.push_back(
        draw(state * values({1, 0, -1}) + theta[1] * values({0, 1, 0})).to(at::kDouble));
    state = (state + tokens.back() - 1).tanh();
    pay(state * tokens.back());
  }
  pay((at::stack(tokens) * values({1, -2, 3})).sum().sin() + tokens[0] * tokens[2]);
}

Tensor sequence_truth(bool ends) {
  return exact_derivatives([&](const Tensor& theta, const Moves& m) {
    bool ended = false;
    const auto draw = [&](const Tensor& logits) {
      const Tensor token =
          ended ? at::zeros({}, at::kLong) : m.choose(logits.unsqueeze(0)).argmax();
      ended = ends && token.item<int64_t>() == 0;
      return token;
    };
    write(theta, draw, m.pay);
  });
}

void write_in(Graph& graph, const Tensor& theta, const Estimator& estimator) {
  write(
      theta,
      [&](const Tensor& logits) {
        return graph.sample("token", Categorical::from_logits(logits), estimator);
      },
      [&](const Tensor& cost) { graph.add_cost("cost", cost); });
}

TEST(BeamSearch, IsUnbiased) {
  for (const bool ends : {false, true}) {
    const std::optional<int64_t> end = ends ? std::optional(0) : std::nullopt;
    const Tensor expected = sequence_truth(ends);
    const Tensor theta = start();
    const auto model = [&](Graph& graph, const Estimator& estimator) {
      write_in(graph, replicated(theta, 500), estimator);
    };
    for (const int64_t samples : {2, 5}) {
      EXPECT_TRUE(is_unbiased(model, theta, expected[0],
                              StochasticBeamSearch({.samples = samples, .end_token = end})));
    }
    Graph graph;
    write_in(graph, theta, StochasticBeamSearch({.samples = ends ? 15 : 27, .end_token = end}));
    const Tensor first = derivative(graph.surrogate(), theta);
    EXPECT_TRUE(close(at::stack({first, derivative(first[0], theta)}), expected));
  }
}

TEST(BeamSearch, SequencesAreDistinctAndValuesFollowTheirBeams) {
  at::manual_seed(0);
  Graph graph;
  const StochasticBeamSearch beams({.samples = 6, .end_token = 0});
  const Tensor bias = independent(random({5, 4}), 0, "data");
  Tensors tokens;
  Tensor number = at::zeros({}, at::kLong);
  for (int64_t step = 0; step < 5; ++step) {
    tokens.push_back(
        graph.sample(c10::str("t", step), Categorical::from_logits(bias * number.sin()), beams));
    number = number * 10 + tokens.back();
  }
  ASSERT_EQ(plates(number).size(), 2);
  const Tensor sequences = unwrap(at::stack(tokens));
  EXPECT_TRUE(sequences.matmul(at::tensor({10000L, 1000L, 100L, 10L, 1L})).equal(unwrap(number)));
  EXPECT_TRUE(unwrap(tokens[1], plates(number)).equal(sequences.select(2, 1)));
  for (const Tensor& own : sequences.unbind())
    EXPECT_EQ(std::get<0>(at::unique_dim(own, 0)).size(0), 6);
  const Tensor ended = (sequences == 0).cumsum(2) > 0;
  EXPECT_TRUE(ended.any().item<bool>());
  EXPECT_TRUE((sequences.masked_select(ended) == 0).all().item<bool>());
}

TEST(BeamSearch, RefusesWhatCannotFollow) {
  const auto coin = Categorical::from_logits(start());
  const StochasticBeamSearch beams(2);
  Graph graph;
  Tensor first = graph.sample("t", coin, beams);
  const Tensor scored = graph.sample("s", Bernoulli::from_logits(first * leaf(1)));
  const Tensor listed = graph.sample("e", Bernoulli::from_logits(first * leaf(1)), Enumerate());
  const Tensor second = graph.sample("t", coin, beams);
  EXPECT_TRUE(fails([&] { first.view(1) += second; }, {"beam search", "total = total + x"}));
  Tensor total = first.clone();
  total += second;
  EXPECT_TRUE(unwrap(total).equal(unwrap(first + second)));
  EXPECT_TRUE(fails([&] { (void)(listed + second); }, {"beam search", "weights of the plate e"}));
  graph.add_cost("carried", scored + second);
  EXPECT_TRUE(fails([&] { graph.backward(); }, {"carried", "earlier step"}));
  EXPECT_TRUE(fails([&] { graph.sample("t", coin, StochasticBeamSearch({.end_token = 2})); },
                    {"end_token"}));
}

}  // namespace
}  // namespace aleator::test
