// The per-sample law, checked against a loop over plain tensors.
#pragma once

#include "tests/support/checks.h"

namespace aleator::test {

using Function = std::function<Tensor(const Tensors&)>;

// Runs `function` on random variations of `examples`, with every way of leaving each plain, tracked
// or under either or both of two plates. Compares shapes, dtypes, values, gradients and tags.
void expect_per_sample(const Function& function, const Tensors& examples, double tolerance = 1e-9);

}  // namespace aleator::test
