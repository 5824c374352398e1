// Assertions on tensors and errors.
#pragma once

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "aleator/aleator.h"

namespace aleator::test {

using at::Tensor;
using Tensors = std::vector<Tensor>;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Float64, so that oracles can be held to tight tolerances.
Tensor values(at::ArrayRef<double> numbers);
Tensor scalar(double number);
Tensor leaf(double number);
Tensor random(at::IntArrayRef sizes);

// Plain tensors of the same shape and dtype, equal to `tolerance`, absolute and relative.
::testing::AssertionResult close(const Tensor& actual, const Tensor& expected,
                                 double tolerance = 1e-10);

// Whether `action` throws a c10::Error whose message has each of `parts`.
::testing::AssertionResult fails(const std::function<void()>& action,
                                 const std::vector<std::string>& parts);

// The derivative of the sum of `output`, itself differentiable; zeros if there is none.
Tensor derivative(const Tensor& output, const Tensor& input);

// Whether the mean of `draws` is within 5 standard errors of `expected`: a right estimator fails
// one check in 1.7 million.
::testing::AssertionResult has_mean(const Tensor& draws, double expected);
::testing::AssertionResult has_variance(const Tensor& draws, double expected);

}  // namespace aleator::test
