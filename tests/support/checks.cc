#include "tests/support/checks.h"

#include <torch/csrc/autograd/autograd.h>

namespace aleator::test {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

// So that a test gives the same result alone as among the others.
class SeedEachTest : public ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo& /*test*/) override { at::manual_seed(0); }
};

[[maybe_unused]] const bool kSeeded =
    (::testing::UnitTest::GetInstance()->listeners().Append(new SeedEachTest()), true);

}  // namespace

Tensor values(at::ArrayRef<double> numbers) { return at::tensor(numbers, at::kDouble); }
Tensor scalar(double number) { return at::scalar_tensor(number, at::kDouble); }
Tensor leaf(double number) { return scalar(number).requires_grad_(); }
Tensor random(at::IntArrayRef sizes) { return at::randn(sizes, at::kDouble); }

AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!actual.defined()) return AssertionFailure() << "the tensor is undefined";
  if (actual.sizes() == expected.sizes() && actual.dtype() == expected.dtype() &&
      at::allclose(actual, expected, tolerance, tolerance, /*equal_nan=*/true)) {
    return AssertionSuccess();
  }
  return AssertionFailure() << "got\n" << to_string(actual) << "\nfor\n" << to_string(expected);
}

AssertionResult fails(const std::function<void()>& action, const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const c10::Error& error) {
    for (const std::string& part : parts) {
      if (error.msg().find(part) == std::string::npos) {
        return AssertionFailure() << "no '" << part << "' in: " << error.msg();
      }
    }
    return AssertionSuccess();
  }
  return AssertionFailure() << "nothing was thrown";
}

Tensor derivative(const Tensor& output, const Tensor& input) {
  if (!output.requires_grad()) return at::zeros_like(input);
  const Tensor gradient = torch::autograd::grad({output.sum()}, {input}, {}, /*retain_graph=*/true,
                                                /*create_graph=*/true, /*allow_unused=*/true)[0];
  return gradient.defined() ? gradient : at::zeros_like(input);
}

AssertionResult has_mean(const Tensor& draws, double expected) {
  const Tensor wide = draws.detach().to(at::kDouble);
  const auto mean = wide.mean().item<double>();
  const double error = wide.std().item<double>() / std::sqrt(wide.numel());
  if (std::abs(mean - expected) <= 5 * error + 1e-12) return AssertionSuccess();
  return AssertionFailure() << "got " << mean << " +- " << error << " for " << expected;
}

AssertionResult has_variance(const Tensor& draws, double expected) {
  return has_mean((draws - draws.mean()).square(), expected);
}

}  // namespace aleator::test
