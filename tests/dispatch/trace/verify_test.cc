#include "tests/support/checks.h"

namespace aleator::test {
namespace {

Verdict compare_values(const Tensor& a, const Tensor& b, Tolerance tolerance = {}) {
  return verify([&](const Tensors& /*x*/) { return Tensors{a}; },
                [&](const Tensors& /*x*/) { return Tensors{b}; }, {}, tolerance);
}

TEST(Verify, ToleranceIsRelativeAndAbsolute) {
  EXPECT_TRUE(compare_values(scalar(1e9 + 1), scalar(1e9)));
  EXPECT_FALSE(compare_values(scalar(1e9 + 1), scalar(1e9), {.rtol = 1e-10}));
  EXPECT_TRUE(compare_values(scalar(1e-9), scalar(0)));
  EXPECT_FALSE(compare_values(scalar(1e-9), scalar(0), {.atol = 0}));
  EXPECT_TRUE(
      fails([] { (void)compare_values(scalar(0), scalar(0), {.rtol = NAN}); }, {"verify", "rtol"}));
}

TEST(Verify, NanBoolsIntegersAndTypesAreExact) {
  const Tolerance any = {.rtol = 1e9, .atol = 1e9};
  EXPECT_TRUE(compare_values(values({NAN, INFINITY}), values({NAN, INFINITY}), {0, 0}));
  EXPECT_FALSE(compare_values(scalar(NAN), scalar(0), any));
  EXPECT_FALSE(compare_values(scalar(0), scalar(NAN), any));
  EXPECT_FALSE(compare_values(scalar(0), scalar(INFINITY), any));
  EXPECT_FALSE(compare_values(scalar(-INFINITY), scalar(INFINITY), any));
  EXPECT_FALSE(compare_values(scalar(1).gt(0), scalar(1).lt(0), any));
  const Tensor large = at::full({}, int64_t{1} << 60, at::kLong);
  EXPECT_FALSE(compare_values(large, large + 1, any));
  EXPECT_FALSE(compare_values(scalar(1), values({1}), any));
  EXPECT_FALSE(compare_values(scalar(1), scalar(1).to(at::kFloat), any));
  EXPECT_EQ(
      compare_values(values({1, 2, 3, 4}).view({2, 2}), values({1, 2, 5, 6}).view({2, 2})).message,
      "they differ in output 0: 2 of 4 elements differ, first at [1, 0]: 3.0 against 5.0");
}

struct SlightlyWrong : Backend {
  Values run(const Call& call) const override {
    Values results = call.run();
    if (call.name() == "aten::tanh") results[0] = results[0].toTensor() * 1.001;
    return results;
  }
};

TEST(Verify, NamesTheFirstCallThatDiffers) {
  const TensorFunction hides = [](const Tensors& x) {
    return Tensors{x[0].exp().tanh().tanh().gt(9)};
  };
  const Verdict verdict = verify(hides, with_backend(SlightlyWrong(), hides), {random({3})});
  EXPECT_FALSE(verdict);
  EXPECT_EQ(verdict.call, 1);
  EXPECT_EQ(verdict.name, "aten::tanh");

  const Program guarded =
      capture([](const Tensors& x) { return Tensors{x[0] * x[0].tanh().item()}; }, {scalar(1)});
  EXPECT_EQ(verify(guarded, with_backend(SlightlyWrong(), guarded), {scalar(1)}).name,
            "aten::tanh");
}

TEST(Verify, ComparesCallablesByWhatTheyLeave) {
  const auto scaling = [](double first, double second) {
    return [=](const Tensors& x) {
      return Tensors{(x[0] + at::randn_like(x[0])).mul(first).mul(second)};
    };
  };
  EXPECT_TRUE(verify(scaling(2, 3), scaling(3, 2), {random({3})}));
  EXPECT_EQ(verify(scaling(2, 3), scaling(2, 4), {random({3})}).call, 3);

  const Tensor x = values({1, 2});
  const Verdict write = verify([](const Tensors& t) { return Tensors{t[0].neg()}; },
                               [](const Tensors& t) { return Tensors{t[0].neg_()}; }, {x});
  EXPECT_THAT(write.message, ::testing::HasSubstr("input 0"));
  EXPECT_EQ(write.call, 0);
  EXPECT_TRUE(close(x, values({1, 2})));
}

TEST(Float64Backend, RoundsOncePerCallAndRefusesTheRest) {
  const auto on_loops = [](const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
    return with_backend(Float64Backend(),
                        [&](const Tensors& t) { return Tensors{function(t[0])}; })({x})[0];
  };
  const Tensor x = values({1e8, 1, -1e8}).to(at::kFloat);
  EXPECT_EQ(on_loops([](const Tensor& t) { return t.sum(); }, x).item<float>(), 1);
  EXPECT_FALSE(
      on_loops([](const Tensor& t) { return t.gt(0.1); }, scalar(0.1).to(at::kFloat)).item<bool>());
  EXPECT_TRUE(fails([&] { on_loops([](const Tensor& t) { return t.erf(); }, x); },
                    {"aten::erf", "LibtorchBackend"}));
  EXPECT_TRUE(
      fails([&] { on_loops([](const Tensor& t) { return t.exp(); }, leaf(1)); }, {"gradient"}));
  EXPECT_TRUE(fails(
      [&] {
        on_loops([](const Tensor& t) { return t + 1; }, at::full({}, INT64_MAX - 9, at::kLong));
      },
      {"exactly"}));
  EXPECT_TRUE(fails([&] { on_loops([](const Tensor& t) { return t + t.slice(0, 1); }, x); },
                    {"broadcast"}));
}

}  // namespace
}  // namespace aleator::test
