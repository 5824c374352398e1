// Each of Aleator's assumptions about libtorch's private behaviour, by name.
#include "aleator/dispatch/internal/torch_internals.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/functorch/DynamicLayer.h>

#include "aleator/dispatch/internal/compatibility.h"
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

TEST(TorchInternals, CoreHasNoKernelOnOurKey) {
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findOp(name);
    if (!op->hasKernelForDispatchKey(internal::kKey)) continue;
    EXPECT_THAT(op->dumpState(), ::testing::HasSubstr("Aleator's fast kernels")) << name;
  }
}

TEST(TorchInternals, OurSecondKeyLiesAboveTheTransforms) {
  const c10::DispatchKeySet keys(
      {internal::kKeyAboveTransforms, c10::DispatchKey::FuncTorchDynamicLayerFrontMode});
  EXPECT_EQ(keys.highestPriorityTypeId(), internal::kKeyAboveTransforms);
}

TEST(TorchInternals, IndexingDoesNotReadAnIntegerWithTheBorrowedKey) {
  if (!internal::kIndexesByBatchedScalars) GTEST_SKIP() << "this torch always reads it";
  const Tensor z = independent(at::tensor({2, 0}, at::kLong), 0, "data");
  ASSERT_TRUE(z.key_set().has_any(internal::kUnreadIndexKey));
  EXPECT_TRUE(close(unwrap(values({5, 6, 7}).index({z})), values({7, 5})));
}

TEST(TorchInternals, RunningOutOfMemoryCanBeRecognised) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer ends the process instead";
#endif
  const auto is_recognised = [](int64_t size) {
    try {
      (void)at::empty(size, at::kByte);
    } catch (const c10::Error& error) {
      return internal::is_out_of_memory(error);
    }
    return false;
  };
  EXPECT_TRUE(is_recognised(int64_t{1} << 60));
  EXPECT_FALSE(is_recognised(-1));
}

TEST(TorchInternals, VmapSaysWhenItLoops) {
  struct Listener : c10::WarningHandler {
    void process(const c10::Warning& warning) override {
      looped |= internal::is_vmap_loop(warning);
    }
    bool looped = false;
  } listener;
  const c10::WarningUtils::WarningHandlerGuard guard(&listener);
  const Tensor rows = random({2, 3});
  namespace functorch = at::functorch;
  const int64_t level = functorch::initAndPushDynamicLayer(functorch::TransformType::Vmap, 2,
                                                           functorch::RandomnessType::Error);
  const Tensor batched = functorch::makeBatched(rows, 0, level);
  (void)batched.exp();
  EXPECT_FALSE(listener.looped);
  (void)batched.histc();
  EXPECT_TRUE(listener.looped);
  functorch::popDynamicLayerAndDeleteMetadata();
}

}  // namespace
}  // namespace aleator::test
