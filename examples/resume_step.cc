// Goes on training the step that ship_step.py saved, with neither Python nor the model's code, and
// saves it again.
//
// Usage: resume_step [FILE]
#include <ATen/ATen.h>
#include <absl/strings/str_format.h>
#include <torch/optim/adam.h>

#include "aleator/aleator.h"

namespace {

at::Tensor bars(int64_t count) {
  const at::Tensor lit = at::rand({count, 2, 4}) < 0.25;
  return (lit.select(1, 0).unsqueeze(2) | lit.select(1, 1).unsqueeze(1)).flatten(1).to(at::kFloat);
}

void train(const char* path) {
  at::manual_seed(1);
  const auto step = aleator::LoadedStep::load(path);
  const int64_t batch = step.input_types().at("images").size(0);
  torch::optim::Adam optimiser(step.trained(), 0.02);
  for (int round = 0; round < 30; ++round) {
    double total = 0;
    for (int i = 0; i < 100; ++i) {
      optimiser.zero_grad();
      total += step({{"images", bars(batch)}}).item<double>();
      optimiser.step();
    }
    if (round % 10 == 0 || round == 29) absl::PrintF("ELBO %.2f\n", -total / 100);
  }
  step.save(path);
}

}  // namespace

int main(int argc, char** argv) try {
  train(argc > 1 ? argv[1] : "bars.safetensors");
} catch (const std::exception& error) {
  absl::FPrintF(stderr, "resume_step: %s\n", error.what());
  return 1;
}
