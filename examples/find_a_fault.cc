// Looks into a libtorch model: per-sample gradients, a layer's result, what each module costs, and
// where a NaN comes from. Compile it with -g, so that errors can name its lines.
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>

#include <iostream>

#include "aleator/aleator.h"

namespace al = aleator;
namespace nn = torch::nn;

namespace {

void transform(nn::Sequential& model, const at::Tensor& batch) {
  const auto loss = [&](const std::vector<at::Tensor>& parameters, const at::Tensor& x) {
    return al::functional_call(model, parameters, x).square().sum();
  };
  // For each parameter, a gradient for each datum.
  const auto each = al::vmap(al::grad(loss), {std::nullopt, 0})(model->parameters(), batch);
  // For each datum, the derivative of each output by each input.
  const auto predict = [&](const at::Tensor& x) { return model->forward(x); };
  const at::Tensor jacobians = al::vmap(al::jacobian(predict))(batch);
  std::cout << "gradients " << each[0].sizes() << ", Jacobians " << jacobians.sizes() << "\n";
}

struct CountProducts : al::Mode {
  al::Values handle(const al::Call& call) override {
    if (call.is_composite()) return call.decompose();
    if (call.name().ends_with("mm")) ++products;
    return call.run();
  }
  int products = 0;
};

void look_inside(nn::Sequential& model, const at::Tensor& batch) {
  CountProducts count;
  const al::ModeScope scope(count);
  at::Tensor hidden;
  const al::ForwardHook hook(*model, "1", [&](const at::Tensor& y) { return hidden = y; });
  model->forward(batch);
  std::cout << count.products << " products, hidden " << hidden.sizes() << "\n";
}

void measure(nn::Sequential& model, const at::Tensor& batch) {
  const al::NamedModules names(*model);
  al::Trace trace({.backward = true});
  model->forward(batch).sum().backward();
  trace.stop();
  std::cout << trace.table();
  for (const al::TracedCall& call : trace.calls) {
    if (call.flops > 0 && call.forward)
      std::cout << call.name << " differentiates " << call.forward->name << " in " << call.module
                << "\n";
  }
}

// The distance from a datum to itself is 0, where a square root has no derivative.
void find_the_fault(nn::Sequential& model, const at::Tensor& batch) {
  al::FindNaN find_nan;
  const al::ModeScope scope(find_nan);
  al::Graph graph;
  const at::Tensor x = al::independent(batch, 0, "data");
  const at::Tensor scale = model->forward(x).square().sum();
  const at::Tensor distance = (scale * (x - batch[3]).square().sum()).sqrt();
  graph.add_cost("distance", distance);
  graph.backward();
}

}  // namespace

int main() try {
  at::manual_seed(0);
  nn::Sequential model(nn::Linear(4, 16), nn::Tanh(), nn::Linear(16, 2));
  const at::Tensor batch = at::randn({8, 4});
  transform(model, batch);
  look_inside(model, batch);
  measure(model, batch);
  try {
    find_the_fault(model, batch);
  } catch (const c10::Error& error) {
    std::cout << error.msg() << "\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
