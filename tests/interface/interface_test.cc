// A program that depends on //:aleator links, and can include no private header.
#include <gtest/gtest.h>

#include "aleator/aleator.h"

// clang-format off
#if __has_include("aleator/dispatch/internal/operators.h") || \
    __has_include("aleator/dispatch/trace/internal/views.h") || \
    __has_include("aleator/stochastic/estimators/internal/beams.h") || \
    __has_include("aleator/stochastic/internal/objective/objective.h") || \
    __has_include("aleator/wrapper/packed/internal/packed_impl.h") || \
    __has_include("aleator/wrapper/tracked/interface/tensors.h") || \
    __has_include("aleator/wrapper/tracked/internal/tensor/tracked_impl.h")
// clang-format on
#error "a private header can be included from outside"
#endif

namespace {

TEST(Interface, ThePublicTargetsAreEnoughToLink) {
  aleator::Graph graph;
  graph.add_cost("cost", graph.sample("z", aleator::Bernoulli::from_probs(1.0)));
  EXPECT_EQ(graph.backward().item<double>(), 1);
}

}  // namespace
