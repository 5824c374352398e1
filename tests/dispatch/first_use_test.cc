#include <ATen/core/dispatch/Dispatcher.h>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

int rival_calls = 0;

void rival(const c10::OperatorHandle& /*op*/, Values* /*stack*/) { ++rival_calls; }

TEST(FirstUse, WaitsForAWrapperAndSurvivesARivalOnTheKey) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  const Tensor plain = Normal(values({1, 2}), 1.0).log_prob(values({0, 0}));
  EXPECT_THAT(plates(plain), IsEmpty());
  ASSERT_FALSE(dispatcher.hasBackendFallbackForDispatchKey(internal::kKey));
  {
    const auto registration = dispatcher.registerFallback(
        internal::kKey, c10::KernelFunction::makeFromBoxedFunction<&rival>(), "a rival");
    // Whatever holds the key, plain code does not reach it.
    EXPECT_TRUE(close(plain + plain, 2 * plain));
    EXPECT_EQ(rival_calls, 0);
    EXPECT_TRUE(fails([&] { wrap(plain, {}); }, {"DeferredInit", "another fallback"}));
  }
  EXPECT_TRUE(close(unwrap(wrap(plain, {}) * 2), 2 * plain));
  EXPECT_TRUE(dispatcher.hasBackendFallbackForDispatchKey(internal::kKey));
}

}  // namespace
}  // namespace aleator::test
