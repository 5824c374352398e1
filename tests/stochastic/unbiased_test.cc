// Each estimator's exact mean against enumeration over plain tensors, to the second derivative.
#include "tests/support/exact.h"

namespace aleator::test {
namespace {

using Flip = std::function<Tensor(const Tensor& logits)>;
using Pay = std::function<void(const Tensor& cost)>;
// Plain torch code, which the oracle runs on plain tensors.
using Model = std::function<void(const Tensor& theta, const Flip& flip, const Pay& pay)>;

constexpr double kTheta = 0.3;

// The sum over outcomes of probability times cost, with no part of Aleator.
Tensor truth(const Model& model) {
  return Script::expectation([&](Script& script) {
    const Tensor theta = leaf(kTheta);
    Tensor probability = scalar(1);
    Tensor total = scalar(0);
    const Flip flip = [&](const Tensor& logits) {
      Tensors coins;
      for (const Tensor& logit : logits.flatten().unbind()) {
        const bool one = script.flip(0.5);
        probability = probability * 2 * (one ? logit : -logit).sigmoid();
        coins.push_back(scalar(one ? 1 : 0));
      }
      return at::stack(coins).view(logits.sizes());
    };
    model(theta, flip, [&](const Tensor& cost) { total = total + cost; });
    return with_derivatives(probability * total, theta);
  });
}

Tensor exact_mean(const std::function<void(Graph&, Script&, const Tensor&)>& build,
                  int64_t particles = 1) {
  return Script::expectation([&](Script& script) {
    const Tensor theta = leaf(kTheta);
    Graph graph(particles);
    build(graph, script, theta);
    return with_derivatives(graph.surrogate(), theta);
  });
}

using Estimators = std::vector<std::shared_ptr<const Estimator>>;

// Draws take the estimators in turn.
Tensor exact_mean(const Model& model, const Estimators& estimators, int64_t particles = 1) {
  return exact_mean(
      [&](Graph& graph, Script& script, const Tensor& theta) {
        size_t draws = 0;
        const Flip flip = [&](const Tensor& logits) {
          const Estimator& estimator = *estimators[draws % estimators.size()];
          return graph.sample(std::to_string(draws++), Coin(script, logits), estimator);
        };
        model(theta, flip, [&](const Tensor& cost) { graph.add_cost("cost", cost); });
      },
      particles);
}

template <class Kind, class... Arguments>
std::shared_ptr<const Estimator> use(const Arguments&... arguments) {
  return std::make_shared<Kind>(arguments...);
}

// A baseline that is the same in every script, as one from earlier steps would be.
struct Constant : Baseline {
  Constant()
      : Baseline([](const Site& /*site*/, const std::optional<Plate>& /*samples*/) {
          return [](c10::ArrayRef<Credit> /*credits*/) { return scalar(3); };
        }) {}
};

const std::map<std::string, Model> kModels = {
    {"single", [](const Tensor& theta, const Flip& flip,
                  const Pay& pay) { pay((flip(theta) - 0.3 * theta).square() + theta.sin()); }},
    {"batch",
     [](const Tensor& theta, const Flip& flip, const Pay& pay) {
       const Tensor z = flip(theta * values({1, -2}));
       pay((z[0] + 2 * z[1] + theta).square());
     }},
    {"chain",
     [](const Tensor& theta, const Flip& flip, const Pay& pay) {
       const Tensor u = flip(theta);
       pay(u * theta);
       pay((flip(2 * u - theta.square()) + theta).exp());
     }},
    {"siblings",
     [](const Tensor& theta, const Flip& flip, const Pay& pay) {
       const Tensor u = flip(theta);
       const Tensor v = flip(-2 * theta);
       pay(u.detach() + 1);
       pay(3 * v);
       pay(u * v * theta);
     }},
    {"diamond",
     [](const Tensor& theta, const Flip& flip, const Pay& pay) {
       const Tensor top = flip(theta);
       const Tensor left = flip(top + theta);
       const Tensor right = flip(theta - top);
       pay(left * theta);
       pay((left - 2 * right + theta).square());
     }},
};

struct Setting {
  Estimators estimators;
  int64_t particles = 1;
};

const std::map<std::string, Setting> kSettings = {
    {"enumerate", {{use<Enumerate>()}}},
    {"no_baseline", {{use<ScoreFunction>(2, NoBaseline()), use<ScoreFunction>(1, NoBaseline())}}},
    {"constant_baseline", {{use<ScoreFunction>(1, Constant())}}},
    {"leave_one_out", {{use<ScoreFunction>(2), use<ScoreFunction>(2), use<ScoreFunction>(1)}}},
    {"particles", {{use<ScoreFunction>(1, LeaveOneOut())}, 2}},
    {"enumerate_then_sample", {{use<Enumerate>(), use<ScoreFunction>(2), use<Enumerate>()}}},
    {"sample_then_enumerate", {{use<ScoreFunction>(3), use<Enumerate>(), use<Enumerate>()}}},
    {"particles_and_enumerate", {{use<Enumerate>(), use<ScoreFunction>(), use<Enumerate>()}, 2}},
};

TEST(Unbiased, EveryEstimatorOnEveryModel) {
  for (const auto& [model_name, model] : kModels) {
    const Tensor expected = truth(model);
    for (const auto& [name, setting] : kSettings) {
      EXPECT_TRUE(close(exact_mean(model, setting.estimators, setting.particles), expected))
          << name << " on " << model_name;
    }
  }
}

TEST(Unbiased, TheCheckCatchesABaselineThatSeesItsOwnSample) {
  struct Peeking : Baseline {
    Peeking()
        : Baseline([](const Site& /*site*/, const std::optional<Plate>& samples) {
            return [samples](c10::ArrayRef<Credit> all) { return mean(all[0].cost, *samples); };
          }) {}
  };
  const Model& model = kModels.at("single");
  EXPECT_FALSE(close(exact_mean(model, {use<ScoreFunction>(2, Peeking())}), truth(model), 1e-3));
}

TEST(Unbiased, ControlFlowCreditsTheDrawThatWasRead) {
  const Model branching = [](const Tensor& theta, const Flip& flip, const Pay& pay) {
    if (flip(theta).is_nonzero()) {
      pay(scalar(2));
      pay(theta * flip(-theta));
    }
  };
  const Model counting = [](const Tensor& theta, const Flip& flip, const Pay& pay) {
    const auto ones = static_cast<double>(flip(theta * values({1, 2})).nonzero().size(0));
    pay(theta * ones);
  };
  for (const Model& model : {branching, counting}) {
    EXPECT_TRUE(close(exact_mean(model, {use<ScoreFunction>()}), truth(model)));
    EXPECT_TRUE(close(exact_mean(model, {use<ScoreFunction>(1, Constant())}), truth(model)));
  }
}

Tensor data_cost(const Tensor& theta, const Tensor& x, const Tensor& global, const Tensor& z) {
  return (z * x - theta + global).square();
}

TEST(Unbiased, DataPlates) {
  const Tensor batch = values({1, -2});
  for (const bool coupled : {false, true}) {
    const Tensor expected = truth([&](const Tensor& theta, const Flip& flip, const Pay& pay) {
      const Tensor global = flip(theta);
      const Tensor z = flip(theta * batch + global);
      pay(data_cost(theta, batch, global, z).mean());
      if (coupled) pay(((z - z.mean()) * batch).exp().mean() + z.sum().square());
    });
    for (const auto& [name, setting] : kSettings) {
      const bool enumerates_data = name == "enumerate" || name == "sample_then_enumerate";
      if (coupled && enumerates_data) continue;
      const auto build = [&](Graph& graph, Script& script, const Tensor& theta) {
        const Plate data("data", 2);
        const Tensor x = independent(batch, 0, data);
        const Estimators& all = setting.estimators;
        const Tensor global = graph.sample("global", Coin(script, theta), *all[0]);
        const Tensor z = graph.sample("z", Coin(script, theta * x + global), *all[1 % all.size()]);
        graph.add_cost("own", data_cost(theta, x, global, z));
        if (!coupled) return;
        graph.add_cost("centred", ((z - mean(z, data)) * x).exp());
        graph.add_cost("joint", sum(z, data).square());
      };
      EXPECT_TRUE(close(exact_mean(build, setting.particles), expected)) << name << coupled;
    }
  }
}

TEST(Unbiased, AWriteThroughAHiddenViewMixesThePlate) {
  const Tensor batch = values({1, -2});
  const Tensor expected = truth([&](const Tensor& theta, const Flip& flip, const Pay& pay) {
    const Tensor z = flip(theta * batch);
    pay((z.sum() * batch).exp().mean() + z[1] * batch[0] / 2);
  });
  const auto build = [&](Graph& graph, Script& script, const Tensor& theta) {
    const Plate data("data", 2);
    const Tensor x = independent(batch, 0, data);
    const Tensor all = wrap(values({0, 0, 0}), {});
    const Tensor shifted = independent(all.slice(0, 1), 0, data);
    independent(all.slice(0, 0, 2), 0, data).copy_(graph.sample("z", Coin(script, theta * x)));
    graph.add_cost("cost", (all.sum() * x).exp());
    graph.add_cost("neighbour", shifted * x);
  };
  EXPECT_TRUE(close(exact_mean(build), expected));
}

TEST(Unbiased, ACostThatIsNonlinearAcrossSamples) {
  const Tensor expected = truth([](const Tensor& theta, const Flip& flip, const Pay& pay) {
    const Tensor z = flip(theta.expand({2}));
    pay((z * (theta + 2)).logsumexp(0));
    pay(z.mean());
  });
  const auto with = [](const Baseline& baseline, int64_t particles) {
    const auto build = [&](Graph& graph, Script& script, const Tensor& theta) {
      const Tensor z = graph.sample("z", Coin(script, theta), ScoreFunction(2, baseline));
      graph.add_cost("bound", logsumexp(z * (theta + 2), plates(z).back()));
      graph.add_cost("linear", z);
    };
    return exact_mean(build, particles);
  };
  EXPECT_TRUE(close(with(Baseline(), 1), expected));
  EXPECT_TRUE(close(with(Constant(), 1), expected));
  EXPECT_TRUE(close(with(LeaveOneOut(), 2), expected));
  EXPECT_TRUE(fails([&] { with(LeaveOneOut(), 1); }, {"LeaveOneOut", "biased", "z (2)"}));
}

// Chooses its own samples and weights: importance sampling from a fair coin.
struct FromFairCoin : Estimator {
  explicit FromFairCoin(Script& script) : script(&script) {}
  Draw draw(const Site& site) const override {
    const Tensor coins = Coin(*script, scalar(0)).sample({2});
    return {.value = wrap(coins, Plate(site.name(), 2, site.distribution().prob(coins)))};
  }
  Script* script;
};

// Owns a parameter, and trains it with a term of value 0.
struct LearnedConstant : Estimator {
  Draw draw(const Site& site) const override {
    const Tensor value = site.sample({});
    const Tensor log_prob = site.log_prob(value);
    return {value, log_prob, [log_prob, guess = guess](c10::ArrayRef<Credit> credits) {
              const Tensor error = (guess - credits[0].cost).square();
              return error - error.detach() -
                     (log_prob - log_prob.detach()).expm1() * guess.detach();
            }};
  }
  Tensor guess = leaf(1);
};

TEST(Unbiased, EstimatorsOfTheUsersOwn) {
  const auto cost = [](const Tensor& theta, const Tensor& z) { return (z + theta).square(); };
  const Model model = [&](const Tensor& theta, const Flip& flip, const Pay& pay) {
    pay(cost(theta, flip(theta)));
  };
  const Tensor expected = truth(model);
  const auto weighted = [&](Graph& graph, Script& script, const Tensor& theta) {
    const Tensor z = graph.sample("z", Bernoulli::from_logits(theta), FromFairCoin(script));
    graph.add_cost("cost", cost(theta, z));
  };
  EXPECT_TRUE(close(exact_mean(weighted), expected));
  EXPECT_TRUE(close(exact_mean(model, {use<LearnedConstant>()}), expected));

  const LearnedConstant learned;
  Graph graph;
  const Tensor z = graph.sample("z", Bernoulli::from_logits(leaf(0)), learned);
  graph.add_cost("cost", z * 0 + 5);
  EXPECT_TRUE(close(graph.backward(), scalar(5)));
  EXPECT_TRUE(close(learned.guess.grad(), scalar(2 * (1 - 5))));
}

}  // namespace
}  // namespace aleator::test
