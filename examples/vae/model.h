// A VAE whose code is several categorical variables, written for one image.
#pragma once

#include <torch/nn/module.h>
#include <torch/nn/modules/container/sequential.h>

#include "aleator/stochastic/distributions/distributions.h"
#include "aleator/stochastic/graph.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace vae {

class Vae : public torch::nn::Module {
 public:
  Vae(int64_t pixels, int64_t latents, int64_t classes);

  // Adds costs whose expected sum is minus the mean ELBO of `images`, which is [count, pixels].
  void add_costs(aleator::Graph& graph, const at::Tensor& images,
                 const aleator::Estimator& estimator);

  // Likewise for the importance-weighted bound, over the estimator's samples.
  void add_bound(aleator::Graph& graph, const at::Tensor& images,
                 const aleator::Estimator& estimator);

  std::vector<at::Tensor> encoder_parameters() const { return encoder_->parameters(); }

  // The decoder's mean for one draw of each image's code.
  at::Tensor reconstruct(const at::Tensor& images);

 private:
  aleator::OneHotCategorical posterior(const at::Tensor& image);
  aleator::Bernoulli likelihood(const at::Tensor& code);

  int64_t classes_;
  torch::nn::Sequential encoder_;
  torch::nn::Sequential decoder_;
};

}  // namespace vae
