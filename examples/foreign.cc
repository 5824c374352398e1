// Learns the action that a module outside torch likes best. The module speaks only DLPack.
#include <ATen/Context.h>
#include <ATen/ops/zeros.h>

#include <iostream>

#include "aleator/aleator.h"

namespace al = aleator;

namespace {

// A vector as another framework would hand it over.
struct Doubles {
  static al::Dlpack offer(std::vector<double> values) {
    auto* self = new Doubles{std::move(values)};
    self->size = std::ssize(self->values);
    self->managed = {
        {self->values.data(), {kDLCPU, 0}, 1, {kDLFloat, 64, 1}, &self->size, nullptr, 0},
        self,
        [](DLManagedTensor* t) { delete static_cast<Doubles*>(t->manager_ctx); }};
    return al::Dlpack(&self->managed);
  }

  std::vector<double> values;
  int64_t size = 0;
  DLManagedTensor managed{};
};

class Penalty : public al::ForeignModule {
 public:
  Penalty() : ForeignModule("penalty", al::Batching::kStack) {}

 private:
  std::vector<al::Dlpack> forward(std::vector<al::Dlpack> inputs) override {
    const DLTensor& given = inputs[0]->dl_tensor;
    const auto* actions =
        reinterpret_cast<int64_t*>(static_cast<char*>(given.data) + given.byte_offset);
    std::vector<double> penalties(given.shape[0]);
    for (size_t i = 0; i < penalties.size(); ++i) penalties[i] = std::abs(actions[i] - 3);
    std::vector<al::Dlpack> results;
    results.push_back(Doubles::offer(std::move(penalties)));
    return results;
  }
};

}  // namespace

int main() try {
  at::manual_seed(0);
  Penalty penalty;
  at::Tensor logits = at::zeros({6}).requires_grad_();
  for (int step = 0; step < 100; ++step) {
    al::Graph graph;
    const at::Tensor action =
        graph.sample("action", al::Categorical::from_logits(logits), al::ScoreFunction(16));
    graph.add_cost("penalty", penalty({action})[0]);
    graph.backward();
    logits = logits.sub(logits.grad()).detach().requires_grad_();
  }
  std::cout << "best action: " << logits.argmax().item<int64_t>() << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
