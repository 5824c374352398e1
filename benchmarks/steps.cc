#include "benchmarks/steps.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "aleator/aleator.h"

namespace benchmarks {
namespace {

namespace al = aleator;

// Minus the log-probability of each coin.
at::Tensor surprise(const at::Tensor& logits, const at::Tensor& coins) {
  return at::binary_cross_entropy_with_logits(logits, coins, {}, {}, at::Reduction::None);
}

// Each cost less the mean of the others along the last dimension, without a gradient.
at::Tensor advantage(const at::Tensor& costs) {
  const at::Tensor fixed = costs.detach();
  const auto samples = static_cast<double>(costs.size(-1));
  return (fixed - fixed.mean(-1, /*keepdim=*/true)).mul_(samples / (samples - 1));
}

class ThreeCoins final : public TrainingStep {
 public:
  ThreeCoins() { parameters_ = {at::full({}, 0.3).requires_grad_()}; }

  void model(al::Graph& graph) override {
    const auto coins = al::Bernoulli::from_logits(parameters_[0].expand(3));
    const at::Tensor b = note(graph.sample("b", coins, al::ScoreFunction(kSamples)));
    graph.add_cost("cost", (b - targets_).square().sum());
  }

  at::Tensor by_hand() override {
    clear_gradients();
    const at::Tensor logits = parameters_[0].expand({kSamples, 3});
    const at::Tensor b = or_noted(logits.detach().sigmoid().bernoulli());
    const at::Tensor cost = (b - targets_).square().sum(1);
    (advantage(cost).dot(surprise(logits, b).sum(1)) / -kSamples).backward();
    return cost.mean();
  }

 private:
  static constexpr int64_t kSamples = 4;
  at::Tensor targets_ = at::tensor({0.6F, 0.51F, 0.48F});
};

class Vae final : public TrainingStep {
 public:
  Vae() {
    const std::vector<int64_t> widths = {784, 512, 256, kLatents * kClasses, 256, 512, 784};
    for (size_t i = 0; i + 1 < widths.size(); ++i) {
      const double bound = 1 / std::sqrt(widths[i]);
      parameters_.push_back(at::zeros({widths[i + 1], widths[i]}).uniform_(-bound, bound));
      parameters_.push_back(at::zeros(widths[i + 1]).uniform_(-bound, bound));
    }
    for (const at::Tensor& parameter : parameters_) parameter.requires_grad_();
  }

  void model(al::Graph& graph) override {
    const at::Tensor x = al::independent(images_, 0, "data");
    const auto q =
        al::OneHotCategorical::from_logits(network(kEncoder, x).view({kLatents, kClasses}));
    const auto prior = al::OneHotCategorical::from_logits(at::zeros(kClasses));
    const at::Tensor z = note(graph.sample("z", q, al::ScoreFunction(kSamples, al::LeaveOneOut())));
    graph.add_cost("reconstruction", surprise(network(kDecoder, z.flatten()), x).sum());
    graph.add_cost("kl", al::kl_divergence(q, prior).sum());
  }

  at::Tensor by_hand() override {
    clear_gradients();
    const at::Tensor log_q =
        network(kEncoder, images_).view({kBatch, kLatents, kClasses}).log_softmax(2);
    const at::Tensor q = log_q.exp();
    // By the inverse CDF, which is several times faster than `multinomial`.
    const at::Tensor cdf = q.detach().cumsum(2);
    const at::Tensor points = at::rand({kBatch, kLatents, kSamples}) * cdf.slice(2, -1);
    at::Tensor index = at::searchsorted(cdf, points);
    const at::Tensor own = at::zeros({kBatch, kSamples, kLatents, kClasses})
                               .scatter_(3, index.transpose(1, 2).unsqueeze(3), 1);
    const at::Tensor z = or_noted(own);
    if (!z.is_same(own)) index = z.argmax(3).transpose(1, 2);

    const at::Tensor logits = network(kDecoder, z.flatten(2));
    const at::Tensor cost = surprise(logits, images_.unsqueeze(1).expand_as(logits)).sum(2);
    const at::Tensor loss = cost.mean() + (q * (log_q + std::log(kClasses))).sum() / kBatch;
    (loss + (advantage(cost) * log_q.gather(2, index).sum(1)).mean()).backward();
    return loss.detach();
  }

 private:
  static constexpr int64_t kBatch = 100;
  static constexpr int64_t kSamples = 5;
  static constexpr int64_t kLatents = 20;
  static constexpr int64_t kClasses = 10;
  static constexpr size_t kEncoder = 0;
  static constexpr size_t kDecoder = 3;

  // Layer `first` and the two after it.
  at::Tensor network(size_t first, at::Tensor x) const {
    for (size_t layer = first; layer < first + 3; ++layer) {
      x = at::linear(layer == first ? x : x.relu(), parameters_[2 * layer],
                     parameters_[2 * layer + 1]);
    }
    return x;
  }

  at::Tensor images_ = at::rand({kBatch, 784}).lt(0.2).to(at::kFloat);
};

class Sequence final : public TrainingStep {
 public:
  Sequence(int64_t draws, Shape shape) : draws_(draws), shape_(shape) {
    particles_ = kParticles;
    parameters_ = {at::full({}, 0.5).requires_grad_(), at::full({}, -0.2).requires_grad_()};
  }

  void model(al::Graph& graph) override {
    run(
        at::full({}, 1.0),
        [&](const at::Tensor& logit) {
          return note(graph.sample("z", al::Bernoulli::from_logits(logit)));
        },
        [&](const at::Tensor& cost) { graph.add_cost("cost", cost); });
  }

  // All the scores and costs to go are computed at once, after the loop.
  at::Tensor by_hand() override {
    clear_gradients();
    std::vector<at::Tensor> logits;
    std::vector<at::Tensor> coins;
    std::vector<at::Tensor> costs;
    run(
        at::full(kParticles, 1.0),
        [&](const at::Tensor& logit) {
          logits.push_back(logit);
          return coins.emplace_back(or_noted(logit.detach().sigmoid().bernoulli()));
        },
        [&](const at::Tensor& cost) { costs.push_back(cost); });
    const at::Tensor all = at::stack(costs);
    at::Tensor to_go = is_chain() ? all.detach().flip(0).cumsum(0).flip(0) : all;
    if (shape_ == Shape::kTwoChains) to_go = to_go.repeat_interleave(2, 0);
    const at::Tensor loss = all.sum() / kParticles;
    (loss - (advantage(to_go) * surprise(at::stack(logits), at::stack(coins))).sum() / kParticles)
        .backward();
    return loss.detach();
  }

 private:
  static constexpr int64_t kParticles = 4;

  bool is_chain() const { return shape_ == Shape::kChain || shape_ == Shape::kTwoChains; }

  template <class Flip, class Pay>
  void run(const at::Tensor& start, const Flip& flip, const Pay& pay) const {
    const auto move = [&](const at::Tensor& state) {
      return (flip(state * parameters_[0] + parameters_[1]) - state).tanh();
    };
    at::Tensor state = start;
    if (shape_ == Shape::kTwoChains) {
      at::Tensor other = start;
      for (int64_t step = 0; step < draws_ / 2; ++step) {
        state = move(state);
        other = move(other);
        pay((state - other).square());
      }
    } else if (shape_ == Shape::kFanIn || shape_ == Shape::kReversedSum) {
      std::vector<at::Tensor> terms(draws_);
      for (at::Tensor& term : terms) term = move(start);
      if (shape_ == Shape::kReversedSum) std::ranges::reverse(terms);
      for (const at::Tensor& term : terms) state = term + state;
      pay(state);
    } else {
      for (int64_t step = 0; step < draws_; ++step) {
        const at::Tensor next = move(state);
        pay(next.square());
        if (is_chain()) state = next;
      }
    }
  }

  int64_t draws_;
  Shape shape_;
};

}  // namespace

at::Tensor TrainingStep::with_aleator() {
  clear_gradients();
  al::Graph graph(particles_);
  model(graph);
  return graph.backward();
}

const al::CompiledStep& TrainingStep::compiled_step() {
  if (!compiled_) {
    compiled_ = al::compile([this](al::Graph& graph, const auto& /*inputs*/) { model(graph); },
                            {.particles = particles_});
  }
  return *compiled_;
}

at::Tensor TrainingStep::compiled() {
  clear_gradients();
  return compiled_step()();
}

void TrainingStep::clear_gradients() {
  for (const at::Tensor& parameter : parameters_) parameter.mutable_grad().reset();
}

const at::Tensor& TrainingStep::note(const at::Tensor& draw) {
  if (comparing_) noted_.push_back(al::unwrap(draw));
  return draw;
}

at::Tensor TrainingStep::or_noted(const at::Tensor& draw) {
  if (!comparing_) return draw;
  at::Tensor noted = std::move(noted_.back());
  noted_.pop_back();
  return noted;
}

double TrainingStep::gradient_mismatch() {
  // A scalar's gradient is a sum of noisy terms of both signs. In one round it may cancel to nearly
  // 0 by chance, while its rounding error stays that of the terms. So the size that an error is
  // measured by is the largest of several rounds.
  constexpr int kRounds = 4;
  std::vector<at::Tensor> errors(parameters_.size(), at::zeros({}));
  std::vector<at::Tensor> sizes(parameters_.size(), at::full({}, 1e-3));
  comparing_ = true;
  for (int round = 0; round < kRounds; ++round) {
    with_aleator();
    std::vector<at::Tensor> ours;
    for (const at::Tensor& parameter : parameters_) ours.push_back(parameter.grad());
    std::ranges::reverse(noted_);
    by_hand();
    for (size_t i = 0; i < ours.size(); ++i) {
      const at::Tensor& expected = parameters_[i].grad();
      errors[i] = errors[i].maximum((ours[i] - expected).abs().max());
      sizes[i] = sizes[i].maximum(expected.abs().max());
    }
  }
  comparing_ = false;
  return (at::stack(errors) / at::stack(sizes)).max().item<double>();
}

std::unique_ptr<TrainingStep> three_coins_step() { return std::make_unique<ThreeCoins>(); }
std::unique_ptr<TrainingStep> vae_step() { return std::make_unique<Vae>(); }
std::unique_ptr<TrainingStep> sequence_step(int64_t draws, Shape shape) {
  return std::make_unique<Sequence>(draws, shape);
}

}  // namespace benchmarks
