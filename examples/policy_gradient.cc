// A policy gradient through a simulator that knows nothing of torch. Reading an action with item()
// is control flow, so the graph credits every later cost to it.
#include <ATen/ATen.h>
#include <absl/strings/str_format.h>
#include <torch/optim/adam.h>

#include <random>

#include "aleator/aleator.h"

namespace al = aleator;

namespace {

// A corridor with the exit at one end. Every other door is hung the other way round, and one time
// in five the wind keeps a door shut.
class Corridor {
 public:
  static constexpr int64_t kRooms = 4;

  explicit Corridor(std::mt19937& wind) : wind_(&wind) {}
  int64_t room() const { return room_; }
  bool is_out() const { return room_ == kRooms; }
  void step(bool push) {
    if ((*wind_)() % 5 == 0) return;
    room_ = push == (room_ % 2 == 0) ? room_ + 1 : std::max<int64_t>(0, room_ - 1);
  }

 private:
  std::mt19937* wind_;
  int64_t room_ = 0;
};

}  // namespace

int main() try {
  at::manual_seed(0);
  std::mt19937 wind(0);  // NOLINT(bugprone-random-generator-seed): the run is meant to repeat.
  const at::Tensor logits = at::zeros(Corridor::kRooms).requires_grad_();
  torch::optim::Adam optimiser({logits}, 0.1);
  // It keeps an average of the cost to go for each step of an episode.
  const al::ScoreFunction estimator({.baseline = al::MovingAverage()});

  double total = 0;
  for (int episode = 1; episode <= 600; ++episode) {
    al::Graph graph;
    Corridor corridor(wind);
    for (int step = 0; step < 50 && !corridor.is_out(); ++step) {
      const auto policy = al::Bernoulli::from_logits(logits[corridor.room()]);
      corridor.step(graph.sample("push", policy, estimator).item<bool>());
      graph.add_cost("time", at::ones({}));
    }
    optimiser.zero_grad();
    total += graph.backward().item<double>();
    optimiser.step();
    if (episode % 100 != 0) continue;
    absl::PrintF("episodes %d to %d: %.1f steps to the exit\n", episode - 99, episode,
                 std::exchange(total, 0) / 100);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
