// Hiding, showing, reducing and printing plates, and tags.
#include <sstream>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using ::testing::HasSubstr;

const double kInfinity = std::numeric_limits<double>::infinity();

TEST(Plates, AreMatchedByIdentityNotPosition) {
  const Plate a("a", 2);
  const Plate b("b", 2);
  const Tensor grid = values({0, 1, 10, 11}).view({2, 2});
  const Tensor difference = wrap(grid, {a, b}) - wrap(grid.t(), {b, a});
  EXPECT_EQ(difference.dim(), 0);
  EXPECT_TRUE(close(unwrap(difference), at::zeros_like(grid)));
}

TEST(Plates, UnwrapOrdersAndExpands) {
  const Plate a("a", 2);
  const Plate b("b", 3);
  const Plate c("c", 4);
  const Tensor all = random({3, 2, 5});
  const Tensor x = wrap(all, {b, a});
  EXPECT_THAT(plates(x), ElementsAre(a, b));
  EXPECT_TRUE(close(unwrap(x), all.transpose(0, 1)));
  EXPECT_TRUE(close(unwrap(x, {b, c, a}), all.unsqueeze(1).expand({3, 4, 2, 5})));
  EXPECT_TRUE(close(unwrap(all, c), all.expand({4, 3, 2, 5})));
  EXPECT_TRUE(fails([&] { unwrap(x, a); }, {"unwrap", "b (3)"}));
}

TEST(Plates, IndependentHidesAnyDimension) {
  const Tensor all = random({2, 3, 4});
  const Tensor x = independent(all, -2, "data");
  EXPECT_THAT(x.sizes(), ElementsAre(2, 4));
  // A result can be viewed as one sample's could, though the input's samples are interleaved.
  EXPECT_TRUE(close(unwrap((x * 2).view(-1)), (all * 2).transpose(0, 1).flatten(1)));
  EXPECT_TRUE(close(unwrap(independent(x, 1, "inner")), all.permute({1, 2, 0})));
}

TEST(Plates, NamesakesThatLookLikeMistakesAreRefused) {
  const Tensor two = wrap(values({1, 2}), Plate("k", 2));
  EXPECT_TRUE(fails([&] { two + wrap(values({1, 2, 3}), Plate("k", 3)); }, {"aten::add", "'k'"}));
  EXPECT_EQ(plates(two + wrap(values({1, 2}), Plate("k", 2))).size(), 2);
  const Tensor batch = values({1, 2});
  EXPECT_TRUE(fails([&] { independent(batch, 0, "data") - independent(batch, 0, "data"); },
                    {"'data'", "one Plate"}));
}

TEST(Plates, BadArgumentsAreNamed) {
  const Plate plate("plate", 2);
  EXPECT_TRUE(fails([] { Plate("odd", -1); }, {"odd", "size"}));
  EXPECT_TRUE(fails([] { Plate("odd", 2, values({1})); }, {"odd", "weights"}));
  EXPECT_TRUE(fails([&] { wrap(random({3}), plate); }, {"wrap", "plate (2)", "[3]"}));
  EXPECT_TRUE(fails([&] { wrap(scalar(1), plate); }, {"wrap", "plate (2)"}));
  EXPECT_TRUE(fails([&] { wrap(random({2, 2}), {plate, plate}); }, {"wrap", "twice"}));
  EXPECT_TRUE(fails([&] { independent(random({2}), 1, plate); }, {"independent", "dim 1"}));
  EXPECT_TRUE(fails([] { tag(Tensor(), "x"); }, {"tag", "undefined"}));
  EXPECT_TRUE(fails([] { wrap(at::eye(2).to_sparse(), {}); }, {"sparse"}));
}

TEST(Plates, ReduceAsTheirDimensionWould) {
  const Plate a("a", 2);
  const Plate b("b", 3);
  const Tensor all = random({2, 3, 4});
  const Tensor x = wrap(all, {a, b});
  EXPECT_TRUE(close(unwrap(sum(x, a)), all.sum(0)));
  EXPECT_TRUE(close(unwrap(mean(x, b)), all.mean(1)));
  EXPECT_TRUE(close(unwrap(logsumexp(x, b)), all.logsumexp(1)));
  EXPECT_TRUE(close(unwrap(variance(x, b)), all.var(1, false)));
  EXPECT_TRUE(close(unwrap(sum(all, b)), 3 * all));
  EXPECT_TRUE(close(unwrap(expand(all[0], b)), all[0].expand({3, 3, 4})));
}

TEST(Plates, MeanAndVarianceUseWeights) {
  const Plate plate("plate", 2, values({0.25, 0.75}));
  const Tensor x = wrap(values({4, 8}), plate);
  EXPECT_TRUE(close(unwrap(mean(x, plate)), scalar(7)));
  EXPECT_TRUE(close(unwrap(variance(x, plate)), scalar(3)));
  EXPECT_TRUE(close(unwrap(sum(x, plate)), scalar(12)));
  const Plate certain("certain", 2, values({1, 0}));
  EXPECT_TRUE(close(unwrap(mean(wrap(values({2, kInfinity}), certain), certain)), scalar(2)));
}

TEST(Plates, OneWhoseWeightsVaryOverAnotherIsReducedFirst) {
  const Plate outer("outer", 2);
  const Plate inner("inner", 2, wrap(values({1, 0, 0.5, 0.5}).view({2, 2}), outer));
  const Tensor x = wrap(values({1, 2, 3, 5}).view({2, 2}), {outer, inner});
  EXPECT_TRUE(close(unwrap(mean(x, inner)), values({1, 4})));
  EXPECT_TRUE(fails([&] { mean(x, outer); }, {"mean", "reduce inner first"}));
}

TEST(Tags, SurviveWhatEndsAGradient) {
  const Tensor x = tag(values({1, 0}), "x");
  const Tensor table = values({5, 6});
  for (const Tensor& y : {x.detach(), x.to(at::kInt), x > 0, x.argmax(), x.data(),
                          table.index({x.to(at::kLong)}), at::cat({table, x})}) {
    EXPECT_THAT(tags(y), ElementsAre("x"));
  }
  EXPECT_THAT(tags(tag(table, "b") * tag(x, "a") + x), ElementsAre("a", "b", "x"));
  EXPECT_THAT(tags(unwrap(x)), IsEmpty());
}

TEST(Tags, AreTheUnionInAnyOrderOfOperations) {
  Tensors pool;
  std::vector<std::set<std::string>> expected;
  for (int step = 0; step < 500; ++step) {
    if (step < 2 || step % 20 == 0) {
      pool.push_back(tag(scalar(0), std::to_string(step)));
      expected.push_back({std::to_string(step)});
      continue;
    }
    const auto i = at::randint(step, {}).item<int64_t>();
    const auto j = at::randint(step, {}).item<int64_t>();
    pool.push_back(pool[i] + pool[j]);
    expected.push_back(expected[i]);
    expected.back().insert(expected[j].begin(), expected[j].end());
    ASSERT_THAT(tags(pool.back()), ::testing::ElementsAreArray(expected.back()));
  }
}

TEST(Reading, APlatedValueIsRefused) {
  const Tensor x = wrap(values({1}), Plate("one", 1));
  EXPECT_TRUE(fails([&] { x.item<double>(); }, {"aten::item", "one (1)", "unwrap"}));
  EXPECT_TRUE(fails([&] { x.is_nonzero(); }, {"one (1)"}));
  EXPECT_TRUE(fails([&] { x.equal(x.clone()); }, {"one (1)"}));
  EXPECT_TRUE(x.equal(x));
  const Tensor partly = wrap(values({1, std::nan("")}), Plate("two", 2));
  EXPECT_TRUE(fails([&] { partly.equal(partly); }, {"two (2)"}));
  // Attention asks this of a query and a key, and where every sample says no, so does the call.
  EXPECT_FALSE(partly.equal(partly + 1));
  EXPECT_TRUE(fails([&] { x.data_ptr<double>(); }, {"data_ptr", "unwrap"}));
  EXPECT_TRUE(x.is_same_size(scalar(0)));
  EXPECT_EQ(tag(scalar(3), "x").item<double>(), 3);
}

TEST(Printing, ShowsEverySampleWithPlatesAndTags) {
  const Tensor x = tag(wrap(values({11, 22}), Plate("data", 2)), "input");
  std::ostringstream out;
  out << x;
  EXPECT_EQ(out.str(), to_string(x));
  EXPECT_EQ(to_string(x),
            to_string(unwrap(x)) + "\n[ sample: []; plates: [data (2)]; tags: [input] ]");
  EXPECT_THAT(to_string(x), HasSubstr("22"));
}

TEST(Deterministic, RunsABlackBoxOnAlignedValues) {
  const Plate a("a", 2);
  const Plate b("b", 3);
  const auto subtract = deterministic([](const Tensor& p, const Tensor& q, double scale) {
    Tensor out = at::empty_like(p);
    for (int64_t i = 0; i < p.numel(); ++i) {
      out.data_ptr<double>()[i] = scale * (p.data_ptr<double>()[i] - q.data_ptr<double>()[i]);
    }
    return out;
  });
  const Tensor x = tag(wrap(random({2, 4}), a), "x");
  const Tensor y = tag(wrap(random({3, 4}), b), "y");
  const Tensor result = subtract(y, x, 2.0);
  EXPECT_TRUE(close(unwrap(result), unwrap(2 * (y - x))));
  EXPECT_THAT(tags(result), ElementsAre("x", "y"));
}

TEST(Deterministic, KeepsGradientsAndSeveralResults) {
  const Tensor all = random({2, 3}).requires_grad_();
  const auto [square, total] = deterministic(
      [](const Tensor& t) { return std::tuple(t * t, t.sum(-1)); })(wrap(all, Plate("plate", 2)));
  EXPECT_EQ(total.dim(), 0);
  EXPECT_TRUE(close(derivative(unwrap(square), all), 2 * all));
}

TEST(Deterministic, RefusesAFunctionThatBreaksItsTerms) {
  const Tensor x = wrap(random({2, 3}), Plate("plate", 2));
  EXPECT_TRUE(fails([&] { deterministic([](const Tensor& t) { return t.sum(); })(x); },
                    {"deterministic", "plate (2)"}));
  EXPECT_TRUE(fails([&] { deterministic([](const Tensor& t) { return t.add_(1); })(x); },
                    {"deterministic", "wrote"}));
}

}  // namespace
}  // namespace aleator::test
