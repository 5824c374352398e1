// Layers on 8 samples, forwards and backwards, beside the same with the samples in their batch.
#include <ATen/ops/randn.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/rnn.h>
#include <torch/nn/modules/transformerlayer.h>

#include "aleator/aleator.h"
#include "benchmarks/compare.h"

namespace benchmarks {
namespace {

constexpr int64_t kLayerSamples = 8;

// `shape` is that of one sample, whose batch is `batch_dim`.
template <class Forward>
void compare_layer(benchmark::State& state, torch::nn::Module& module, std::vector<int64_t> shape,
                   int64_t batch_dim, Forward forward) {
  shape.insert(shape.begin(), kLayerSamples);
  const at::Tensor samples = at::randn(shape);
  const at::Tensor plated = aleator::independent(samples, 0, "samples");
  const at::Tensor folded =
      samples.movedim(0, batch_dim).flatten(batch_dim, batch_dim + 1).contiguous();
  const auto step = [&](const at::Tensor& input) {
    module.zero_grad();
    aleator::unwrap(forward(input)).relu().sum().backward();
    return module.parameters()[0].grad();
  };
  const at::Tensor expected = step(folded);
  if (!((step(plated) - expected).norm() < 1e-3 * expected.norm()).template item<bool>()) {
    return fail(state, "the two give different gradients");
  }
  compare(state, 1, [&] { return step(plated); }, [&] { return step(folded); });
}

void convolution(benchmark::State& state) {
  seed();
  torch::nn::Conv2d layer(torch::nn::Conv2dOptions(16, 32, 3).padding(1));
  compare_layer(state, *layer, {8, 16, 16, 16}, 0, [&](const at::Tensor& x) { return layer(x); });
}

void lstm(benchmark::State& state) {
  seed();
  torch::nn::LSTM layer(64, 128);
  compare_layer(state, *layer, {20, 8, 64}, 1,
                [&](const at::Tensor& x) { return std::get<0>(layer->forward(x)); });
}

void transformer(benchmark::State& state) {
  seed();
  torch::nn::TransformerEncoderLayer layer(
      torch::nn::TransformerEncoderLayerOptions(128, 4).dim_feedforward(256).dropout(0));
  compare_layer(state, *layer, {32, 4, 128}, 1,
                [&](const at::Tensor& x) { return layer->forward(x); });
}

BENCHMARK(convolution)->Iterations(100);
BENCHMARK(lstm)->Iterations(100);
BENCHMARK(transformer)->Iterations(100);

}  // namespace
}  // namespace benchmarks
