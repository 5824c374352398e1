#include "tests/stochastic/estimators/problems.h"

namespace aleator::test {

const std::map<std::string, Problem>& problems() {
  static const std::map<std::string, Problem> all = {
      {"one_node", [](const Tensor& theta,
                      const Moves& m) { m.pay(3 * (m.flip(theta[0]) - 0.2 * theta[1]).square()); }},
      {"interacting",
       [](const Tensor& theta, const Moves& m) {
         const Tensor z = m.flip(at::stack({theta[0], theta[1], theta.sum()}));
         m.pay((z[0] + 2 * z[1] - z[2]).square() - 2 * z[0] * z[2]);
         m.pay(0.2 * z[1] * theta[0]);
       }},
      {"categoricals",
       [](const Tensor& theta, const Moves& m) {
         const Tensor z = m.choose(theta.unsqueeze(1) * values({1, 0, -1}) + values({0, 0.5, 0}));
         m.pay(z.matmul(values({2, 0.5, -1})).sum().square() + 0.1 * theta[0] * z[1][2]);
       }},
      {"chain",
       [](const Tensor& theta, const Moves& m) {
         const Tensor u = m.flip(at::stack({theta[0], theta[1]}));
         m.pay(0.2 * u[0] * theta[1]);
         const Tensor v = m.flip(at::stack({3 * u[0] - 1 + theta[1], 2 * u[1] - theta[0]}));
         m.pay(4 * v[0] * (1 + v[1]) - 3);
       }},
      {"diamond",
       [](const Tensor& theta, const Moves& m) {
         const Tensor top = m.flip(theta[0]);
         const Tensor left = m.flip(3 * top + theta[1] - 1);
         const Tensor right = m.flip(theta[0] - 2 * top);
         m.pay((2 * left - right + 0.1 * theta[1]).square() - 2);
       }},
      {"data",
       [](const Tensor& theta, const Moves& m) {
         const Tensor global = m.flip(theta[0]);
         m.for_each(values({1, 2}), [&](const Tensor& x) {
           const Tensor z = m.flip(at::stack({theta[1] * x + global, theta[0] - x}));
           m.pay((z[0] * x + global - z[1]).square() - 2);
         });
       }},
      {"extreme",
       [](const Tensor& theta, const Moves& m) {
         const double infinity = std::numeric_limits<double>::infinity();
         const Tensor z = m.flip(theta[0] + values({0, 30, -4, -infinity, 800}) +
                                 theta[1] * values({1, 0, 1, 1, 0}));
         m.pay((2 * z[0] + z[1] + z[2] - z[3] - z[4]).square() - 2);
       }},
  };
  return all;
}

Tensor start() { return values({0.3, -0.6}).requires_grad_(); }

Tensor exact_derivatives(const Problem& problem) {
  return Script::expectation([&](Script& script) {
    const Tensor theta = start();
    // Over the probability of the script.
    Tensor probability = scalar(1);
    Tensor total = scalar(0);
    double share = 1;
    const auto pick = [&](const Tensor& chances) {
      int64_t index = 0;
      for (; index + 1 < chances.size(0); ++index) {
        probability = probability * 2;
        if (script.flip(0.5)) break;
      }
      probability = probability * chances[index];
      return index;
    };
    Moves moves;
    moves.flip = [&](const Tensor& logits) {
      std::vector<double> coins;
      for (const Tensor& logit : logits.flatten().unbind()) {
        coins.push_back(pick(at::stack({-logit, logit}).sigmoid()));
      }
      return values(coins).view(logits.sizes());
    };
    moves.choose = [&](const Tensor& logits) {
      Tensor chosen = at::zeros_like(logits);
      for (int64_t i = 0; i < logits.size(0); ++i) chosen[i][pick(logits[i].softmax(0))] = 1;
      return chosen;
    };
    moves.pay = [&](const Tensor& cost) { total = total + share * cost; };
    moves.for_each = [&](const Tensor& batch, const auto& body) {
      share = 1.0 / batch.size(0);
      for (const Tensor& x : batch.unbind()) body(x);
      share = 1;
    };
    problem(theta, moves);
    const Tensor first = derivative(probability * total, theta);
    return at::stack({first, derivative(first[0], theta)}).detach();
  });
}

Moves moves_in(Graph& graph, std::function<const Estimator&(size_t)> pick) {
  const auto draw = [&graph, pick = std::move(pick),
                     count = std::make_shared<size_t>()](const Distribution& distribution) {
    const size_t index = (*count)++;
    return graph.sample(std::to_string(index), distribution, pick(index));
  };
  return {.flip = [draw](const Tensor& logits) { return draw(Bernoulli::from_logits(logits)); },
          .choose =
              [draw](const Tensor& logits) { return draw(OneHotCategorical::from_logits(logits)); },
          .pay = [&graph](const Tensor& cost) { graph.add_cost("cost", cost); },
          .for_each = [](const Tensor& batch,
                         const auto& body) { body(independent(batch, 0, "data")); }};
}

Tensor replicated(const Tensor& theta, int64_t runs) { return expand(theta, Plate("runs", runs)); }

::testing::AssertionResult is_unbiased(const std::function<void(Graph&, const Estimator&)>& model,
                                       const Tensor& theta, const Tensor& reference,
                                       const Candidate& candidate, int64_t particles) {
  at::manual_seed(0);
  CheckOptions options{
      .runs = 40, .particles = particles, .reference = {reference}, .false_alarms = 1e-5};
  for (;; options.runs *= 3) {
    const CheckReport report = check_estimators(model, {theta}, {candidate}, options);
    const Finding finding = report.checks[0].finding;
    if (finding == Finding::kUnbiased) return ::testing::AssertionSuccess();
    if (finding != Finding::kInconclusive || options.runs > 3000)
      return ::testing::AssertionFailure() << "\n" << report;
  }
}

}  // namespace aleator::test
