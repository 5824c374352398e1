// One gradient step of a discrete VAE, with Aleator and by hand: 784-512-256, 20 latents of 10
// classes, a batch of 100, and 5 samples with a leave-one-out baseline.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace benchmarks {

class VaeStep {
 public:
  VaeStep();

  // Each replaces the gradients and returns the loss. From one seed, both make the same draws.
  at::Tensor with_aleator();
  at::Tensor by_hand();

  // The largest difference between their gradients, relative to the largest gradient of that
  // tensor.
  double gradient_mismatch();

 private:
  // Layer `first` and the two after it.
  at::Tensor network(size_t first, at::Tensor x) const;
  void clear_gradients();

  at::Tensor images_;
  std::vector<at::Tensor> parameters_;
};

}  // namespace benchmarks
