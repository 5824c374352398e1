#include "benchmarks/vae_step.h"

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "aleator/aleator.h"

namespace benchmarks {
namespace {

namespace al = aleator;

constexpr int64_t kBatch = 100;
constexpr int64_t kSamples = 5;
constexpr int64_t kLatents = 20;
constexpr int64_t kClasses = 10;
constexpr size_t kEncoder = 0;
constexpr size_t kDecoder = 3;

at::Tensor pixel_errors(const at::Tensor& logits, const at::Tensor& images) {
  return at::binary_cross_entropy_with_logits(logits, images, {}, {}, at::Reduction::None);
}

}  // namespace

VaeStep::VaeStep() : images_(at::rand({kBatch, 784}).lt(0.2).to(at::kFloat)) {
  const std::vector<int64_t> widths = {784, 512, 256, kLatents * kClasses, 256, 512, 784};
  for (size_t i = 0; i + 1 < widths.size(); ++i) {
    const double bound = 1 / std::sqrt(widths[i]);
    parameters_.push_back(at::zeros({widths[i + 1], widths[i]}).uniform_(-bound, bound));
    parameters_.push_back(at::zeros(widths[i + 1]).uniform_(-bound, bound));
  }
  for (const at::Tensor& parameter : parameters_) parameter.requires_grad_();
}

at::Tensor VaeStep::network(size_t first, at::Tensor x) const {
  for (size_t layer = first; layer < first + 3; ++layer) {
    x = at::linear(layer == first ? x : x.relu(), parameters_[2 * layer],
                   parameters_[2 * layer + 1]);
  }
  return x;
}

void VaeStep::clear_gradients() {
  for (const at::Tensor& parameter : parameters_) parameter.mutable_grad().reset();
}

at::Tensor VaeStep::with_aleator() {
  clear_gradients();
  al::Graph graph;
  const at::Tensor x = al::independent(images_, 0, "data");
  const auto q =
      al::OneHotCategorical::from_logits(network(kEncoder, x).view({kLatents, kClasses}));
  const auto prior = al::OneHotCategorical::from_logits(at::zeros(kClasses));
  const at::Tensor z = graph.sample("z", q, al::ScoreFunction(kSamples, al::LeaveOneOut()));
  graph.add_cost("reconstruction", pixel_errors(network(kDecoder, z.flatten()), x).sum());
  graph.add_cost("kl", al::kl_divergence(q, prior).sum());
  return graph.backward();
}

at::Tensor VaeStep::by_hand() {
  clear_gradients();
  const at::Tensor log_q =
      network(kEncoder, images_).view({kBatch, kLatents, kClasses}).log_softmax(2);

  // By the inverse CDF, as Aleator draws.
  const at::Tensor cdf = log_q.detach().to(at::kDouble).exp().cumsum(2);
  const at::Tensor points = at::rand({kBatch, kLatents, kSamples}, at::kDouble) * cdf.slice(2, -1);
  const at::Tensor index = at::searchsorted(cdf, points, /*out_int32=*/false, /*right=*/true);
  const at::Tensor z = at::zeros({kBatch, kSamples, kLatents, kClasses})
                           .scatter_(3, index.transpose(1, 2).unsqueeze(3), 1);

  const at::Tensor logits = network(kDecoder, z.flatten(2));
  const at::Tensor cost = pixel_errors(logits, images_.unsqueeze(1).expand_as(logits)).sum(2);
  const at::Tensor fixed = cost.detach();
  const at::Tensor advantage = fixed - (fixed.sum(1, /*keepdim=*/true) - fixed) / (kSamples - 1);
  const at::Tensor kl = (log_q.exp() * (log_q + std::log(kClasses))).sum() / kBatch;
  const at::Tensor loss = cost.mean() + kl;
  (loss + (advantage * log_q.gather(2, index).sum(1)).mean()).backward();
  return loss.detach();
}

double VaeStep::gradient_mismatch() {
  at::manual_seed(0);
  by_hand();
  std::vector<at::Tensor> expected;
  for (const at::Tensor& parameter : parameters_) expected.push_back(parameter.grad());
  at::manual_seed(0);
  with_aleator();
  at::Tensor worst = at::zeros({});
  for (size_t i = 0; i < expected.size(); ++i) {
    worst =
        worst.maximum((parameters_[i].grad() - expected[i]).abs().max() / expected[i].abs().max());
  }
  return worst.item<double>();
}

}  // namespace benchmarks
