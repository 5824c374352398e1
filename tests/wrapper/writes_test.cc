// Views, in-place operators and `out=`.
#include "aleator/dispatch/internal/compatibility.h"
#include "tests/support/per_sample.h"

namespace aleator::test {
namespace {

// A tracked copy of t[0] that has the plates of them all, so it can be written through a view.
Tensor buffer(const Tensors& t) {
  Tensor result = wrap(t[0].clone(), {});
  for (const Tensor& input : t) {
    for (const Plate& plate : plates(input)) result = expand(result, plate);
  }
  return result;
}

// As `expect_per_sample`, but the oracle's samples stay plain.
void expect_write(const std::function<void(Tensor&, const Tensors&)>& write,
                  const Tensors& examples) {
  expect_per_sample(
      [&](const Tensors& t) {
        const bool plain = std::ranges::none_of(t, Wrapper::of);
        Tensor target = plain ? t[0].clone() : buffer(t);
        write(target, t);
        return target;
      },
      examples);
}

TEST(Writes, GiveWhatEachSampleGives) {
  expect_write([](Tensor& x, const Tensors& t) { x.mul_(t[1]).add_(2); },
               {random({3, 2}), random({})});
  expect_write([](Tensor& x, const Tensors& t) { x.t()[1].copy_(t[1]); },
               {random({3, 2}), random({3})});
  expect_write([](Tensor& x, const Tensors& t) { x[0].fill_(t[1]); }, {random({3, 2}), random({})});
  expect_write(
      [](Tensor& x, const Tensors& /*t*/) { x.cumsum_(0).t_().unsqueeze_(0).transpose_(0, 2); },
      {random({3, 2})});
  expect_write([](Tensor& x, const Tensors& t) { x.diagonal().sub_(t[1]); },
               {random({3, 3}), random({3})});
  expect_write([](Tensor& x, const Tensors& t) { x.index_put_({t[1]}, t[2], /*accumulate=*/true); },
               {random({3}), at::tensor({0L, 2L, 0L}), random({3})});
}

TEST(Writes, OutFormsResizeAndReturnTheirTarget) {
  const Tensor all = random({2, 3});
  const Tensor x = tag(wrap(all, Plate("plate", 2)), "x");
  Tensor out = wrap(at::empty({0}, at::kDouble), {});
  EXPECT_TRUE(at::cumsum_out(out, x, 0).is_same(out));
  EXPECT_TRUE(close(unwrap(out), all.cumsum(1)));
  EXPECT_THAT(tags(out), ElementsAre("x"));
}

TEST(Writes, IntoAPlainTensorAreRefusedBeforeAnythingChanges) {
  for (const Tensor& value : {wrap(at::ones({2, 3}), Plate("two", 2)),
                              wrap(at::ones({1, 3}), Plate("one", 1)), tag(at::ones(3), "x")}) {
    Tensor total = at::zeros(3);
    EXPECT_TRUE(
        fails([&] { total += value; }, {"aten::add_", "total = total + cost", "wrap(total"}));
    EXPECT_TRUE(fails([&] { at::exp_out(total, value); }, {"aten::exp", "'out'"}));
    EXPECT_TRUE(fails([&] { total.slice(0, 0).copy_(value); }, {"aten::copy_"}));
    EXPECT_TRUE(fails([&] { at::_foreach_add_({wrap(total), total}, {value, value}); }, {"plain"}));
    EXPECT_TRUE(close(total, at::zeros(3)));
  }
}

TEST(Writes, ThroughAViewReachEveryAlias) {
  const Tensor s = leaf(5);
  const Tensor b = wrap(values({0, 0, 0}), {});
  const Tensor other_view = b.slice(0, 1);
  const Tensor detached = b.detach();
  const Tensor copy = b.clone();
  b.slice(0, 0, 2) += tag(s, "s");
  EXPECT_TRUE(close(unwrap(b.sum()), scalar(10)));
  EXPECT_TRUE(close(derivative(unwrap(b.sum()), s), scalar(2)));
  EXPECT_TRUE(close(unwrap(other_view), values({5, 0})));
  EXPECT_TRUE(close(unwrap(detached), values({5, 5, 0})));
  EXPECT_TRUE(other_view.requires_grad());
  EXPECT_FALSE(detached.requires_grad());
  for (const Tensor& alias : {b, other_view, detached}) EXPECT_THAT(tags(alias), ElementsAre("s"));
  EXPECT_THAT(tags(copy), IsEmpty());
}

TEST(Writes, WithTagsNeverReachThePlainTensorThatWasWrapped) {
  const Tensor plain = values({1, 2});
  const Tensor x = wrap(plain, {});
  x.mul_(2);
  EXPECT_TRUE(close(plain, values({2, 4})));
  x[0].add_(tag(scalar(1), "z"));
  const Tensor stretched = plain.expand_as(x);
  stretched.add_(tag(scalar(1), "z"));
  EXPECT_TRUE(close(unwrap(x), values({3, 4})));
  EXPECT_TRUE(close(unwrap(stretched), values({3, 5})));
  EXPECT_TRUE(close(plain, values({2, 4})));
}

TEST(Writes, GrowAPlateAlongWithTheViewsOfTheirTarget) {
  const Tensor cost = wrap(values({1, 2}), Plate("plate", 2));
  Tensor total = wrap(values({10}), {});
  const Tensor view = total.view({1, 1});
  const Tensor same_tensor = total;
  total += cost;
  EXPECT_TRUE(close(unwrap(same_tensor), values({11, 12}).view({2, 1})));
  EXPECT_TRUE(close(unwrap(view), values({11, 12}).view({2, 1, 1})));
}

TEST(Writes, ToAnIndexedRowReachItsTable) {
  if (!internal::kIndexesByBatchedScalars) GTEST_SKIP() << "this libtorch reads the index";
  const Tensor z = tag(wrap(at::tensor({0L, 1L}), Plate("plate", 2)), "z");
  const Tensor plain = values({0, 0}).view({2, 1});
  const Tensor table = wrap(plain, {});
  table.index({z}).add_(5);
  EXPECT_TRUE(close(unwrap(table), values({5, 0, 0, 5}).view({2, 2, 1})));
  EXPECT_THAT(tags(table), ElementsAre("z"));
  EXPECT_TRUE(fails([&] { table.index({z})[0].zero_(); }, {"view of `table[z]`"}));
  EXPECT_TRUE(fails([&] { plain.index({z}).zero_(); }, {"wrap(table)"}));
}

TEST(Writes, ThatFailForOneSampleChangeNone) {
  const Plate plate("plate", 2);
  const Tensor x = wrap(at::zeros({2, 3}, at::kDouble), plate);
  const Tensor index = wrap(at::tensor({0L, 7L}).view({2, 1}), plate);
  EXPECT_THROW(x.index_fill_(0, index, 1), c10::Error);
  EXPECT_THROW(x.add_(random({1, 3})), c10::Error);
  EXPECT_TRUE(fails([&] { x.set_(random({3})); }, {"aten::set_"}));
  EXPECT_TRUE(close(unwrap(x), at::zeros({2, 3}, at::kDouble)));
}

TEST(Writes, AViewThatDiffersBetweenSamplesIsRefused) {
  const Plate plate("plate", 2);
  const Tensor x = wrap(random({2, 3}), plate);
  EXPECT_TRUE(fails([&] { x.narrow(0, wrap(at::tensor({0L, 1L}), plate), 2); }, {"index_select"}));
  EXPECT_TRUE(fails([&] { x.as_strided({4}, {1}, 0); }, {"other samples"}));
}

}  // namespace
}  // namespace aleator::test
