// Random programs as compiled steps, against the same uncompiled, which are libtorch's own kernels.
#include <array>
#include <random>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using Operation = std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>;

#define OPERATION(...)                                                                      \
  [](const Tensor& a, [[maybe_unused]] const Tensor& b, [[maybe_unused]] const Tensor& c) { \
    return Tensor(__VA_ARGS__);                                                             \
  }

// Indices along a dimension of `t` that follow the values of `like`.
Tensor places(const Tensor& like, int64_t size) {
  return like.detach().to(at::kDouble).nan_to_num(0, 0, 0).mul(7.3).to(at::kLong).remainder(size);
}

// Every operator that has a rule, the views, and a few that stay calls.
std::vector<Operation> operations() {
  return {OPERATION(-a),
          OPERATION(a.abs()),
          OPERATION(a.sgn()),
          OPERATION(a.relu()),
          OPERATION(a.reciprocal()),
          OPERATION(a.isnan()),
          OPERATION(a.logical_not()),
          OPERATION((a * 1.37).floor()),
          OPERATION(a.sqrt()),
          OPERATION(a.exp()),
          OPERATION(a.expm1()),
          OPERATION(a.log()),
          OPERATION(a.log1p()),
          OPERATION(a.abs().lgamma()),
          OPERATION(a.sin()),
          OPERATION(a.cos()),
          OPERATION(a.tanh()),
          OPERATION(a.sigmoid()),
          OPERATION(at::log_sigmoid(a)),
          OPERATION(a.square()),
          OPERATION(a.pow(3)),
          OPERATION(a.pow(0.5)),
          OPERATION(a.pow(b)),
          OPERATION(at::pow(2, a)),
          OPERATION(a + b),
          OPERATION(a - b),
          OPERATION(a * b),
          OPERATION(a / b),
          OPERATION(a / 3),
          OPERATION(a * 0.3),
          OPERATION(a.add(b, 2)),
          OPERATION(a.sub(b, 0.5)),
          OPERATION(at::rsub(a, 1, -2)),
          OPERATION(a.div(2, "floor")),
          OPERATION(a.maximum(b)),
          OPERATION(a.minimum(b)),
          OPERATION(a.clamp(-0.5, 1)),
          OPERATION(a.clamp(b, c)),
          OPERATION(a.clamp(std::nullopt, 1)),
          OPERATION(a.clamp_min(0)),
          OPERATION(a.clamp_max(b)),
          OPERATION(a.addcmul(b, c)),
          OPERATION(a == b),
          OPERATION(a != 0),
          OPERATION(a < b),
          OPERATION(a <= 0.5),
          OPERATION(a > b),
          OPERATION(a >= 1),
          OPERATION(a.logical_and(b)),
          OPERATION((a > 0) | (b > 0)),
          OPERATION(a.logical_xor(b)),
          OPERATION(a & b),
          OPERATION(at::where(a > 0, b, c)),
          OPERATION(a.masked_fill(b > 0, 2)),
          OPERATION(a.clone().add_(b)),
          OPERATION(a.clone().mul_(2).sub_(a)),
          OPERATION(a.clone().copy_(b)),
          OPERATION(a.clone().gt_(b)),
          OPERATION(a.clone().select(0, 0).fill_(3)._base()),
          OPERATION(a.to(at::kDouble)),
          OPERATION(a.to(at::kFloat)),
          OPERATION(a.to(at::kBool)),
          OPERATION(a.sum()),
          OPERATION(a.sum(0)),
          OPERATION(a.sum(-1, true)),
          OPERATION(a.sum(at::IntArrayRef{0, 2})),
          OPERATION(a.mean(-1)),
          OPERATION(a.mean()),
          OPERATION(a.amax(0)),
          OPERATION(a.amin({0, -1}, true)),
          OPERATION(a.any()),
          OPERATION(a.all(0)),
          OPERATION(a.argmax(-1)),
          OPERATION(a.argmax(0, true)),
          OPERATION(a.cumsum(0)),
          OPERATION(a.softmax(-1)),
          OPERATION(a.log_softmax(0)),
          OPERATION(a.logsumexp(-1)),
          OPERATION(a.matmul(b.mT())),
          OPERATION(at::addmm(b.sum(-1).type_as(a), a, b.t().type_as(a))),
          OPERATION(at::stack({a, b}, -1)),
          OPERATION(at::cat({a, b, a})),
          OPERATION(at::constant_pad_nd(a, {1, 2}, 1)),
          OPERATION(at::constant_pad_nd(a, {-1, 1, 2, -1})),
          OPERATION(a.flip(0)),
          OPERATION(a.flip({-1, 0})),
          OPERATION(a.gather(0, places(b, a.size(0)))),
          OPERATION(a.scatter_add(-1, places(b, a.size(-1)), c)),
          OPERATION(at::index(a, {places(b, a.size(0))})),
          OPERATION(at::index(a, {places(b, a.size(0)) - 1})),
          OPERATION(at::searchsorted(at::ones_like(a).cumsum(-1), b.contiguous() * 2, false, true)),
          OPERATION(at::rand_like(a)),
          OPERATION(at::empty_like(a).uniform_(-1, 2)),
          OPERATION(at::randn_like(a)),
          OPERATION(at::binomial(at::full_like(a, 50), a.detach().nan_to_num().sigmoid()) + 0.5),
          OPERATION(at::one_hot(places(a, 3), 3)),
          OPERATION(a.mT()),
          OPERATION(a.select(-1, 1)),
          OPERATION(a.slice(0, 1)),
          OPERATION(a.slice(-1, 0, 9, 2)),
          OPERATION(a.flatten()),
          OPERATION(a.unsqueeze(0)),
          OPERATION(a.expand_as(b)),
          OPERATION(a.detach()),
          OPERATION(a.flip(0)),
          OPERATION(a.erf()),
          OPERATION(a.atan()),
          OPERATION((a * 1.37).round()),
          OPERATION((a * 1.37).ceil()),
          OPERATION((a * 1.37).trunc()),
          OPERATION(a.rsqrt()),
          OPERATION(a.pow(-2)),
          OPERATION(a.isinf()),
          OPERATION(a.sigmoid().logit()),
          OPERATION(a.lerp(b.type_as(a), 0.3)),
          OPERATION(a.xlogy(b.abs())),
          OPERATION(a.logaddexp(b)),
          OPERATION(a.addcdiv(b, c)),
          OPERATION(at::softplus(a, 2)),
          OPERATION(at::leaky_relu(a)),
          OPERATION(at::binary_cross_entropy_with_logits(a, a.detach() * 0.3, {}, {}, 0)),
          OPERATION((a > 0) * (b > 0) + ~(c > 0)),
          OPERATION(a.max()),
          OPERATION(a.flatten().dot(a.flatten())),
          OPERATION(a.mv(b.type_as(a))),
          OPERATION(a.index_select(-1, places(b, a.size(-1)).flatten())),
          OPERATION(at::index(a, {std::nullopt, places(b, a.size(1))})),
          OPERATION(at::index(a, {at::arange(a.size(0))})),
          OPERATION(a.mT().contiguous().view(-1)),
          OPERATION(a.expand_as(b).clone()),
          OPERATION(a.clone().mT().add_(1).mT()),
          OPERATION(a.clone().slice(-1, 1).mul_(a.slice(-1, 0, -1))._base()),
          OPERATION(Normal(at::zeros_like(a), 1.0).sample()),
          OPERATION(Exponential(at::ones_like(a)).sample()),
          OPERATION(Bernoulli::from_logits(a.detach().nan_to_num()).sample()),
          OPERATION(Categorical::from_logits(a.detach().nan_to_num(0, 0, 0)).sample()),
          OPERATION(Binomial::from_probs(at::full_like(a, 50), 0.25).sample() + 0.5),
          OPERATION(Poisson(at::full_like(a, 12)).sample()),
          OPERATION(at::zeros_like(a) + 1)};
}

// Of each dtype and rank, with some numbers that are special, and sometimes one that is large.
Tensors random_inputs(uint64_t seed) {
  const int64_t rows = seed % 10 == 0 ? 700 : seed % 10 == 5 ? 37 : 3;
  const Tensor odd = random({rows, 5});
  odd[0].copy_(values({0, -0.0, NAN, INFINITY, -INFINITY}));
  Tensors inputs = {random({rows, 5}),    random({rows, 5}).to(at::kFloat),
                    random({2, rows, 5}), random({5}).to(at::kFloat),
                    random({rows, 1}),    random({}),
                    random({5, 5})};
  for (const Tensor& input : inputs) input.requires_grad_();
  inputs.insert(inputs.end(), {odd, odd.to(at::kFloat), at::randint(-2, 3, {rows, 5}, at::kLong),
                               random({5}) > 0});
  return inputs;
}

// An operation and its three arguments.
using RandomCall = std::array<size_t, 4>;

// Calls that torch refuses, or that blow up, are left out. Appends each result to `known`.
std::vector<RandomCall> random_calls(uint64_t seed, size_t count, Tensors& known) {
  const std::vector<Operation> all = operations();
  const Tensors inputs = known;
  std::mt19937_64 engine(seed);
  std::vector<RandomCall> calls;
  for (int tries = 0; calls.size() < count; ++tries) {
    // Each operation opens some program, however few arguments suit it.
    const size_t operation = (calls.empty() && tries < 500 ? seed : engine()) % all.size();
    const RandomCall call = {operation, engine() % known.size(), engine() % known.size(),
                             engine() % known.size()};
    try {
      const Tensor result = all[call[0]](known[call[1]], known[call[2]], known[call[3]]);
      if (result.numel() > 20'000 ||
          result.to(at::kDouble).nan_to_num(0, 0, 0).abs().gt(100).any().item<bool>())
        continue;
      for (const Tensor& input : inputs) {
        if (input.requires_grad()) derivative(result, input);
      }
      known.push_back(result);
      calls.push_back(call);
    } catch (const c10::Error&) {
      continue;
    }
  }
  return calls;
}

struct RandomStep {
  size_t calls;
  // The calls are the body of a loop, whose rounds depend on each other.
  int rounds;
  bool fuse;
};

// Counts each operation that it uses.
void check_random_step(uint64_t seed, RandomStep form, std::vector<int>& uses) {
  const std::vector<Operation> all = operations();
  uses.resize(all.size());
  at::manual_seed(seed);
  const Tensors inputs = random_inputs(seed);
  Tensors examples = inputs;
  const std::vector<RandomCall> calls = random_calls(seed, form.calls, examples);
  Tensors buffers;
  for (const RandomCall& call : calls) {
    const Tensor& example = examples[inputs.size() + buffers.size()];
    buffers.push_back(at::zeros(example.sizes(), example.scalar_type()));
    ++uses[call[0]];
  }
  const auto model = [&](Graph& graph, Tensors state) {
    for (int round = 0; round < form.rounds; ++round) {
      Tensors known = state;
      for (size_t i = 0; const auto& [operation, a, b, c] : calls) {
        const Tensor result = known.emplace_back(all[operation](known[a], known[b], known[c]));
        // The others need never be stored.
        if (round + 1 == form.rounds || i % 3 == 0) buffers[i].copy_(result.detach());
        const Tensor wide = result.to(at::kDouble);
        graph.add_cost("c", wide.where(wide.isfinite(), 0).sin().sum());
        ++i;
      }
      state[0] = state[0] + state[1].tanh() * 1e-3;
      state[1] = state[1] * 0.999;
    }
  };
  const CompiledStep step = compile(model, {.fuse = form.fuse});
  const Verdict verdict = step.verify(inputs);
  ASSERT_TRUE(verdict) << "seed " << seed << ": " << verdict << "\n"
                       << (step.program() && form.rounds == 1 ? step.program()->listing() : "");
  ASSERT_EQ(step.backend(), form.fuse ? "fused" : "loops") << step.why_unfused();
}

// ALEATOR_MORE_SEEDS runs that many times as many programs.
uint64_t seeds(uint64_t usual) {
  const char* factor = std::getenv("ALEATOR_MORE_SEEDS");
  return usual * (factor != nullptr ? std::stoul(factor) : 1);
}

TEST(RandomSteps, AsLoops) {
  std::vector<int> uses;
  for (uint64_t seed = 0; seed < seeds(300); ++seed)
    check_random_step(seed, {.calls = 10, .rounds = 1, .fuse = false}, uses);
  EXPECT_THAT(uses, ::testing::Each(::testing::Gt(0)));
}

TEST(RandomSteps, Fused) {
  std::vector<int> uses;
  for (uint64_t seed = 0; seed < seeds(40); ++seed)
    check_random_step(seed, {.calls = 16, .rounds = 1, .fuse = true}, uses);
  EXPECT_LE(std::ranges::count(uses, 0), std::ssize(uses) / 10);
}

TEST(RandomSteps, Rolled) {
  std::vector<int> uses;
  for (uint64_t seed = 0; seed < seeds(12); ++seed)
    check_random_step(5 * seed, {.calls = 4, .rounds = 9, .fuse = true}, uses);
}

}  // namespace
}  // namespace aleator::test
