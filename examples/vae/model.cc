#include "examples/vae/model.h"

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/linear.h>

namespace vae {
namespace {

namespace al = aleator;
namespace nn = torch::nn;

nn::Sequential network(int64_t inputs, int64_t outputs) {
  constexpr int64_t kHidden = 128;
  return nn::Sequential(nn::Linear(inputs, kHidden), nn::ReLU(), nn::Linear(kHidden, outputs));
}

}  // namespace

Vae::Vae(int64_t pixels, int64_t latents, int64_t classes)
    : classes_(classes),
      encoder_(register_module("encoder", network(pixels, latents * classes))),
      decoder_(register_module("decoder", network(latents * classes, pixels))) {}

al::OneHotCategorical Vae::posterior(const at::Tensor& image) {
  return al::OneHotCategorical::from_logits(encoder_->forward(image).view({-1, classes_}));
}

al::Bernoulli Vae::likelihood(const at::Tensor& code) {
  return al::Bernoulli::from_logits(decoder_->forward(code.flatten()));
}

void Vae::add_costs(al::Graph& graph, const at::Tensor& images, const al::Estimator& estimator) {
  const at::Tensor image = al::independent(images, 0, "data");
  const auto q = posterior(image);
  const auto prior = al::OneHotCategorical::from_logits(at::zeros(classes_));
  const at::Tensor code = graph.sample("code", q, estimator);
  graph.add_cost("reconstruction", -likelihood(code).log_prob(image).sum());
  graph.add_cost("kl", al::kl_divergence(q, prior).sum());
}

void Vae::add_bound(al::Graph& graph, const at::Tensor& images, const al::Estimator& estimator) {
  const at::Tensor image = al::independent(images, 0, "data");
  const auto q = posterior(image);
  const auto prior = al::OneHotCategorical::from_logits(at::zeros(classes_));
  const at::Tensor code = graph.sample("code", q, estimator);
  const at::Tensor log_weight =
      likelihood(code).log_prob(image).sum() + (prior.log_prob(code) - q.log_prob(code)).sum();
  const al::Plate samples = al::plates(code).back();
  graph.add_cost("bound", std::log(samples.size()) - al::logsumexp(log_weight, samples));
}

at::Tensor Vae::reconstruct(const at::Tensor& images) {
  const at::Tensor image = al::independent(images, 0, "data");
  return al::unwrap(likelihood(posterior(image).sample()).mean());
}

}  // namespace vae
