// A linear layer whose weights take 4 bits each, with a learned scale for each row. It learns to
// read the demo's digits, in a compiled step, and is saved and loaded.
//
//   four_bits FILE
#include <torch/nn/module.h>
#include <torch/optim/adam.h>
#include <torch/serialize.h>

#include <fstream>
#include <iostream>

#include "aleator/aleator.h"
#include "examples/vae/idx.h"

namespace al = aleator;

namespace {

const al::CompoundType four_bit_type("four-bit", {"codes", "scale"});

// The codes 0 to 15 stand for -8 to 7 times the scale of their row.
struct FourBit : al::CompoundWrapper {
  FourBit(const at::Tensor& codes, const at::Tensor& scale)
      : CompoundWrapper(four_bit_type, {codes, scale}, codes.sizes(), scale.scalar_type()) {}
  at::Tensor values() const override { return (parts()[0].to(dtype()) - 8) * parts()[1]; }
  at::Tensor with_parts(at::TensorList p) const override { return make<FourBit>(p[0], p[1]); }
};

at::Tensor quantized(const at::Tensor& weight) {
  const at::Tensor scale = weight.abs().amax(1, /*keepdim=*/true).clamp_min(1e-8) / 7;
  const at::Tensor codes = al::pack((weight / scale).round() + 8, 4);
  return al::Wrapper::make<FourBit>(codes, scale.requires_grad_());
}

struct FourBitLinear : torch::nn::Module {
  explicit FourBitLinear(const at::Tensor& start)
      : weight(al::register_parts(*this, "weight", quantized(start))),
        bias(register_parameter("bias", at::zeros(start.size(0)))) {}
  at::Tensor forward(const at::Tensor& x) const { return at::linear(x, weight, bias); }
  at::Tensor weight, bias;
};

at::Tensor read_labels(const std::string& path) {
  std::vector<int64_t> labels;
  std::ifstream file(path);
  for (char digit = 0; file >> digit;) labels.push_back(digit - '0');
  return at::tensor(labels);
}

void train(const std::string& file) {
  at::manual_seed(0);
  const at::Tensor images = vae::read_idx_images("examples/vae/digits.idx.gz").flatten(1) / 255.0;
  const at::Tensor labels = read_labels("examples/data/digit_labels.txt");
  constexpr int64_t kTraining = 1500;
  const at::Tensor x = images.slice(0, 0, kTraining), y = labels.slice(0, 0, kTraining);
  const auto accuracy = [&](const FourBitLinear& model) {
    const at::Tensor guesses = model.forward(images.slice(0, kTraining)).argmax(1);
    return guesses.eq(labels.slice(0, kTraining)).to(at::kFloat).mean().item<float>();
  };

  // The codes come from a ridge regression, and then stay as they are.
  const at::Tensor targets = at::one_hot(y, 10).to(at::kFloat) - 0.1;
  const at::Tensor start = at::linalg_solve(x.t().mm(x) + at::eye(64), x.t().mm(targets)).t();
  const auto model = std::make_shared<FourBitLinear>(start);
  torch::optim::Adam optimiser(model->parameters(), torch::optim::AdamOptions(0.005));
  const auto step = al::compile([&](al::Graph& graph, const std::vector<at::Tensor>& batch) {
    graph.add_cost("loss", at::cross_entropy_loss(model->forward(batch[0]), batch[1]));
  });
  for (int i = 0; i <= 300; ++i) {
    optimiser.zero_grad();
    const at::Tensor loss = step({x, y});
    optimiser.step();
    if (i % 300 == 0) std::cout << "loss at step " << i << ": " << loss.item<float>() << "\n";
  }
  std::cout << "compiled: " << (step.why_uncompiled().empty() ? "yes" : step.why_uncompiled())
            << "\n";
  std::cout << "held-out accuracy: " << accuracy(*model) << "\n";

  torch::save(model, file);
  auto loaded = std::make_shared<FourBitLinear>(at::zeros({10, 64}));
  torch::load(loaded, file);
  std::cout << "after loading: " << accuracy(*loaded) << "\n";
  std::cout << "bytes for 640 weights: " << loaded->named_buffers()["weight.codes"].nbytes()
            << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  train(argc > 1 ? argv[1] : "four_bits.pt");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
