#include "tests/support/checks.h"

namespace aleator::test {
namespace {

int64_t calls_to(const Program& program, const std::string& name) {
  return std::ranges::count(program.operators(), name);
}

// How many of the two are left as constants.
size_t constants_left(const Tensor& a, const Tensor& b) {
  const auto function = [&](const Tensors& x) { return Tensors{x[0] * a, x[0] * b}; };
  return capture(function, {scalar(1)}).simplified().constants().size();
}

TEST(Simplify, MergesConstantsOnlyIfEveryByteIsEqual) {
  const Tensor big = random({100'000});
  Tensor middle = big.clone();
  middle[50'000] = std::nextafter(big[50'000].item<double>(), 9.0);
  EXPECT_EQ(constants_left(big, big.clone()), 1);
  EXPECT_EQ(constants_left(scalar(NAN), scalar(NAN)), 1);
  EXPECT_EQ(constants_left(big, middle), 2);
  EXPECT_EQ(constants_left(scalar(1), scalar(std::nextafter(1.0, 2.0))), 2);
  EXPECT_EQ(constants_left(scalar(0.0), scalar(-0.0)), 2);
  // These have the same bytes, and so the same hash.
  EXPECT_EQ(constants_left(at::zeros({2}, at::kLong), at::zeros({2}, at::kDouble)), 2);
  EXPECT_EQ(constants_left(at::ones({2, 3}), at::ones({3, 2})), 2);
  EXPECT_EQ(constants_left(big.slice(0, 0, 4).view({2, 2}), big.slice(0, 0, 4).view({2, 2}).t()),
            2);
}

TEST(Simplify, MergesCallsOnlyIfTheirScalarsAreIdentical) {
  const auto products_left = [](const at::Scalar& a, const at::Scalar& b) {
    const auto function = [&](const Tensors& x) {
      return Tensors{x[0].mul(a).neg(), x[0].mul(b).neg()};
    };
    return calls_to(capture(function, {at::arange(3)}).simplified(), "aten::mul");
  };
  EXPECT_EQ(products_left(1.5, 1.5), 1);
  EXPECT_EQ(products_left(1, 1.0), 2);
  EXPECT_EQ(products_left(1, true), 2);
  EXPECT_EQ(products_left(0.0, -0.0), 2);
  EXPECT_EQ(products_left(1.0, std::nextafter(1.0, 2.0)), 2);
}

TEST(Simplify, LeavesRandomCallsAndWrittenTensorsAlone) {
  const Tensor first = values({1, 1});
  const Tensor second = values({1, 1});
  const Tensor mean = values({0});
  const Tensor variance = values({1});
  const TensorFunction function = [&](const Tensors& in) {
    const Tensor& x = in[0];
    (void)at::rand({3});
    const Tensor noise =
        at::rand_like(x) - at::rand_like(x) + at::dropout(x, 0.5, true) - at::dropout(x, 0.5, true);
    const Tensor a = x.exp();
    const Tensor b = x.exp();
    // Its schema does not say that it returns its argument.
    at::dropout(b, 0.5, false).view(-1).mul_(2);
    const Tensor before = x.sum();
    x.add_(1);
    (void)at::batch_norm(x.view({2, 1}), {}, {}, mean, variance, true, 0.5, 1e-5, false);
    return Tensors{noise,        a - b,   before - x.sum(), second.add_(x) - first,
                   mean.clone(), x.sin(), x.sin()};
  };
  const Program program = capture(function, {random({2})});
  const Program simple = program.simplified();
  EXPECT_EQ(simple.operators(), program.operators());
  EXPECT_EQ(simple.constants().size(), 4);
  EXPECT_TRUE(verify(program, simple, {random({2})}, {0, 0}));
}

TEST(Simplify, RemovesDeadCodeButNoGuard) {
  const Tensor unused = random({2});
  const Program program = capture(
      [&](const Tensors& x) {
        x[0].mul(unused).cos_();
        const Tensor kept = x[0].exp();
        const Tensor early = kept.sum();
        kept.tan_();
        (void)x[0].max().gt(-9).item<bool>();
        return Tensors{early + x[0].exp().sum()};
      },
      {random({2})});
  const Program simple = program.without_dead_code();
  EXPECT_THAT(simple.operators(), ElementsAre("aten::exp", "aten::sum", "aten::max", "aten::gt",
                                              "aten::item", "aten::exp", "aten::sum", "aten::add"));
  EXPECT_THAT(simple.constants(), IsEmpty());
  EXPECT_EQ(calls_to(simple.without_duplicates(), "aten::exp"), 1);
}

}  // namespace
}  // namespace aleator::test
