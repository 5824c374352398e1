// PPO balances a pole on a cart, in the dynamics of Barto, Sutton and Anderson (1983).
//
// Usage: cartpole [CURVE.svg]
#include <ATen/ATen.h>
#include <absl/strings/str_format.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <random>

#include "aleator/aleator.h"
#include "examples/support/chart.h"

namespace al = aleator;

namespace {

constexpr int64_t kCarts = 8;
constexpr int64_t kSteps = 32;
constexpr int kUpdates = 400;
constexpr int kEpochs = 10;
// An actor that outruns its critic can lose a good policy late in training.
constexpr double kActorRate = 3e-4;
constexpr double kCriticRate = 3e-3;

struct Cart {
  explicit Cart(std::mt19937& engine) {
    for (float& number : state) number = std::uniform_real_distribution(-0.05F, 0.05F)(engine);
  }

  // A cart of 1 kg is pushed with 10 N for 20 ms. The pole has 0.1 kg, and is 1 m long.
  void push(bool right) {
    const auto [place, speed, angle, spin] = state;
    const float sin = std::sin(angle);
    const float cos = std::cos(angle);
    const float pull = ((right ? 10.0F : -10.0F) + 0.05F * spin * spin * sin) / 1.1F;
    const float turn = (9.8F * sin - cos * pull) / (0.5F * (4.0F / 3 - 0.1F * cos * cos / 1.1F));
    state = {place + 0.02F * speed, speed + 0.02F * (pull - 0.05F * turn * cos / 1.1F),
             angle + 0.02F * spin, spin + 0.02F * turn};
    ++age;
  }
  bool has_failed() const { return std::abs(state[0]) > 2.4 || std::abs(state[2]) > 0.2094; }
  bool is_out_of_time() const { return age == 500; }

  std::array<float, 4> state{};
  int age = 0;
};

struct Network : torch::nn::Module {
  explicit Network(int64_t outputs)
      : last(register_module("last", torch::nn::Linear(64, outputs))) {}
  at::Tensor operator()(const at::Tensor& state) {
    return last(second(first(state).tanh()).tanh());
  }

  torch::nn::Linear first = register_module("first", torch::nn::Linear(4, 64));
  torch::nn::Linear second = register_module("second", torch::nn::Linear(64, 64));
  torch::nn::Linear last;
};

// A row of it holds several episodes, one after another.
struct Rollout {
  at::Tensor state = at::empty({kSteps, kCarts, 4});
  at::Tensor next_state = at::empty({kSteps, kCarts, 4});
  at::Tensor action = at::empty({kSteps, kCarts}, at::kLong);
  at::Tensor log_prob = at::empty({kSteps, kCarts});
  at::Tensor terminated = at::empty({kSteps, kCarts}, at::kBool);
  at::Tensor truncated = at::empty({kSteps, kCarts}, at::kBool);
};

// Adds the length of each episode that ends to `lengths`.
Rollout play(Network& actor, std::vector<Cart>& carts, std::mt19937& engine,
             std::vector<int>& lengths) {
  const at::NoGradGuard no_grad;
  Rollout rollout;
  for (int64_t t = 0; t < kSteps; ++t) {
    for (int64_t i = 0; i < kCarts; ++i) rollout.state[t][i] = at::tensor(carts[i].state);
    const auto [action, log_prob] =
        al::Categorical::from_logits(actor(rollout.state[t])).sample_with_log_prob();
    rollout.action[t] = action;
    rollout.log_prob[t] = log_prob;
    for (int64_t i = 0; i < kCarts; ++i) {
      Cart& cart = carts[i];
      cart.push(action[i].item<bool>());
      rollout.next_state[t][i] = at::tensor(cart.state);
      rollout.terminated[t][i] = cart.has_failed();
      rollout.truncated[t][i] = cart.is_out_of_time();
      if (cart.has_failed() || cart.is_out_of_time())
        lengths.push_back(std::exchange(cart, Cart(engine)).age);
    }
  }
  return rollout;
}

void update(Network& actor, Network& critic, torch::optim::Adam& optimiser, const Rollout& rollout,
            double clip) {
  const al::Plate time("time", kSteps, {.ordered = true});
  const al::Plate cart("cart", kCarts);
  const auto each = [&](const at::Tensor& t) { return al::wrap(t, {time, cart}); };
  const at::Tensor state = each(rollout.state);
  const al::Critic::Options options{.discount = 0.98,
                                    .gae_lambda = 0.95,
                                    .bootstrap = each(critic(rollout.next_state).detach()),
                                    .terminated = each(rollout.terminated),
                                    .truncated = each(rollout.truncated)};
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    al::Graph graph;
    graph.score("push", al::Categorical::from_logits(actor(state)), each(rollout.action),
                {.baseline = al::Critic(critic(state), options),
                 .behavior_log_prob = each(rollout.log_prob),
                 .clip = clip});
    graph.add_cost("upright", each(at::full({kSteps, kCarts}, -1.0)));
    optimiser.zero_grad();
    graph.backward();
    optimiser.step();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  at::manual_seed(0);
  std::mt19937 engine(0);  // NOLINT(bugprone-random-generator-seed): the run is meant to repeat.
  Network actor(2);
  Network critic(1);
  torch::optim::Adam optimiser({actor.parameters(), critic.parameters()}, {});
  std::vector<Cart> carts;
  while (carts.size() < kCarts) carts.emplace_back(engine);

  std::vector<int> lengths;
  for (int done = 0; done < kUpdates; ++done) {
    const double left = 1 - static_cast<double>(done) / kUpdates;
    optimiser.param_groups()[0].options().set_lr(kActorRate * left);
    optimiser.param_groups()[1].options().set_lr(kCriticRate * left);
    update(actor, critic, optimiser, play(actor, carts, engine, lengths), 0.2 * left);
    absl::FPrintF(stderr, "\r[%-40s] last episode: %3d steps",
                  std::string(40 * (done + 1) / kUpdates, '#'),
                  lengths.empty() ? 0 : lengths.back());
  }

  examples::Series curve{"PPO"};
  for (double steps = 0; const int length : lengths)
    curve.points.emplace_back(steps += length, length);
  examples::replace_file(argc > 1 ? argv[1] : "cartpole.svg",
                         examples::line_chart("steps", "episode's length", {curve}));
  absl::PrintF("\nfirst 20 episodes: %.1f steps\nlast 20 episodes: %.1f steps\n",
               std::reduce(lengths.begin(), lengths.begin() + 20) / 20.0,
               std::reduce(lengths.end() - 20, lengths.end()) / 20.0);
} catch (const std::exception& error) {
  absl::FPrintF(stderr, "cartpole: %s\n", error.what());
  return 1;
}
