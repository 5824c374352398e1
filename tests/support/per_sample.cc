#include "tests/support/per_sample.h"

namespace aleator::test {
namespace {

// The sizes that examples have too, so that a plate taken for a dimension goes unnoticed by torch.
constexpr int64_t kFirstSize = 3;
constexpr int64_t kSecondSize = 2;

enum Kind : uint8_t { kPlain, kTracked, kOnFirst, kOnSecond, kOnBoth, kKinds };

// Floats are scaled a little, and the rest shuffled, so both stay in the operator's domain.
Tensor vary(const Tensor& example) {
  if (example.is_floating_point()) return example * (1 - 0.2 * at::rand_like(example));
  return example.flatten().index({at::randperm(example.numel())}).view(example.sizes());
}

struct Input {
  Input(const Tensor& example, Kind kind, const Plate& first, const Plate& second) : kind(kind) {
    // Newest first, the opposite of how they are stored.
    if (kind == kOnSecond || kind == kOnBoth) plates.push_back(second);
    if (kind == kOnFirst || kind == kOnBoth) plates.push_back(first);
    std::vector<int64_t> sizes;
    for (const Plate& plate : plates) sizes.push_back(plate.size());
    Tensors samples(c10::multiply_integers(sizes));
    for (Tensor& sample : samples) sample = vary(example);
    sizes.insert(sizes.end(), example.sizes().begin(), example.sizes().end());
    all = at::stack(samples).view(sizes).clone().requires_grad_(example.is_floating_point());
  }

  Tensor sample(int64_t i, int64_t j) const {
    const Tensor rest = kind == kOnSecond || kind == kOnBoth ? all[j] : all;
    return kind == kOnFirst || kind == kOnBoth ? rest[i] : rest;
  }

  Kind kind;
  std::vector<Plate> plates;
  Tensor all;
};

void check(const Function& function, const std::vector<Input>& inputs, const Plate& first,
           const Plate& second, double tolerance) {
  Tensors samples;
  for (int64_t i = 0; i < kFirstSize * kSecondSize; ++i) {
    Tensors arguments;
    for (const Input& input : inputs)
      arguments.push_back(input.sample(i / kSecondSize, i % kSecondSize));
    samples.push_back(function(arguments));
  }
  const Tensor expected = at::stack(samples).unflatten(0, {kFirstSize, kSecondSize});

  Tensors arguments;
  for (const Input& input : inputs) {
    const std::string label = std::to_string(arguments.size());
    arguments.push_back(input.kind == kPlain ? input.all
                                             : tag(wrap(input.all, input.plates), label));
  }
  const Tensor result = function(arguments);
  ASSERT_EQ(result.sizes(), samples[0].sizes());
  const Tensor actual = unwrap(result, {first, second});
  ASSERT_TRUE(close(actual, expected, tolerance));

  if (!expected.is_floating_point()) return;
  const Tensor mix = at::randn_like(expected);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].all.requires_grad()) continue;
    const Tensor gradient = derivative(expected * mix, inputs[i].all);
    ASSERT_TRUE(close(derivative(actual * mix, inputs[i].all), gradient, tolerance))
        << "input " << i;
    if (inputs[i].kind != kPlain && gradient.any().item<bool>()) {
      ASSERT_THAT(tags(result), ::testing::Contains(std::to_string(i)));
    }
  }
}

}  // namespace

void expect_per_sample(const Function& function, const Tensors& examples, double tolerance) {
  const Plate first("first", kFirstSize);
  const Plate second("second", kSecondSize);
  const auto mixes = static_cast<int>(std::pow(int{kKinds}, examples.size()));
  for (int mix = 1; mix < mixes && !::testing::Test::HasFatalFailure(); ++mix) {
    std::vector<Input> inputs;
    std::string kinds;
    for (int rest = mix; const Tensor& example : examples) {
      inputs.emplace_back(example, static_cast<Kind>(rest % kKinds), first, second);
      kinds += std::to_string(rest % kKinds);
      rest /= kKinds;
    }
    SCOPED_TRACE("kinds of the inputs: " + kinds);
    check(function, inputs, first, second, tolerance);
  }
}

}  // namespace aleator::test
