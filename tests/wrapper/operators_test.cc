// The per-sample law, for operators in each of the three tiers.
#include <ATen/autocast_mode.h>
#include <torch/library.h>
#include <torch/nn/modules/transformerlayer.h>

#include "aleator/dispatch/internal/compatibility.h"
#include "tests/support/per_sample.h"

namespace aleator::test {
namespace {

enum class Tier : uint8_t { kFast, kAny };

struct Case {
  std::string name;
  std::function<Tensors()> examples;
  Function function;
  Tier tier;
};

Tensor indices(at::IntArrayRef sizes, int64_t bound) {
  return at::randint(bound, sizes, at::kLong);
}
Tensor unit(at::IntArrayRef sizes) { return at::rand(sizes, at::kDouble) * 0.9 + 0.05; }
Tensor zero_dim() { return random({}); }

#define EXAMPLES(...) [] { return Tensors{__VA_ARGS__}; }
#define FAST(name, examples, ...)                                                                 \
  Case {                                                                                          \
    #name, EXAMPLES examples, [](const Tensors& t) -> Tensor { return __VA_ARGS__; }, Tier::kFast \
  }
#define ANY(name, examples, ...)                                                                 \
  Case {                                                                                         \
    #name, EXAMPLES examples, [](const Tensors& t) -> Tensor { return __VA_ARGS__; }, Tier::kAny \
  }

const std::vector<Case> kCases = {
    FAST(add, (random({3}), random({3, 3})), t[0] + t[1]),
    FAST(mul_zero_dim, (zero_dim(), random({2, 3})), t[0] * t[1]),
    FAST(mul_empty, (random({0, 3}), random({3})), t[0] * t[1]),
    FAST(scalars, (random({3})), (2 - t[0] * 3).pow(2) / 4),
    FAST(compare, (random({3}), random({3})), t[0] > t[1]),
    FAST(where, (random({3}), zero_dim(), random({2, 3})), at::where(t[0] > 0, t[1], t[2])),
    FAST(clamp, (random({3}), random({3}), random({2, 1})),
         at::clamp(internal::kClampBroadcastsBounds ? t[0] : t[0] + 0 * t[1] * t[2], t[1], t[2])),
    FAST(max_of_two, (random({3}), random({2, 3})), at::max(t[0], t[1])),
    FAST(double_scalar_times_floats, (zero_dim(), at::ones(2)), (t[0] * t[1]).to(at::kLong)),
    FAST(long_scalar_times_double_scalar, (indices({}, 5), zero_dim()), t[0] * t[1]),
    FAST(sum_all, (random({3, 2})), t[0].sum()),
    FAST(sum_first, (random({3})), t[0].sum(0)),
    FAST(sum_zero_dim, (zero_dim()), t[0].sum() + t[0].mean()),
    FAST(mean_keepdim, (random({3, 2, 3})), t[0].mean(at::IntArrayRef{0, -1}, true)),
    FAST(amax_all, (random({3, 2})), t[0].amax()),
    FAST(variance, (random({3, 2})), t[0].var() + t[0].std(0)),
    FAST(max_all, (random({3, 2})), t[0].max() + t[0].argmax()),
    FAST(max_along, (random({3, 2})), std::get<0>(t[0].max(0))),
    FAST(all_any, (random({3, 2})), (t[0] > 0).all() | (t[0] > 1).any(0)),
    FAST(softmax, (random({3})), t[0].softmax(0) + t[0].log_softmax(-1) + t[0].logsumexp(0)),
    FAST(select, (random({3})), t[0][0]),
    FAST(views, (random({3, 2, 4})), t[0].permute({2, 0, 1}).slice(0, 1).select(1, -1).t()),
    FAST(reshape, (random({3, 2})), t[0].t().reshape({-1}).view({1, 6, 1}).squeeze()),
    FAST(expand, (random({3, 1})), t[0].unsqueeze(0).expand({2, 2, -1, 3})),
    FAST(expand_as, (random({3}), random({2, 3})), t[0].expand_as(t[1])),
    FAST(split, (random({3, 2})), t[0].chunk(2, 0)[1] + t[0].unbind(0)[2]),
    FAST(cat, (random({3, 2}), random({1, 2})), at::cat({t[0], t[1]})),
    FAST(stack, (zero_dim(), zero_dim()), at::stack({t[0], t[1]}, -1)),
    FAST(gather, (random({3, 3}), indices({2, 3}, 3)), t[0].gather(0, t[1])),
    FAST(index_columns, (random({2, 3}), indices({2}, 3)),
         t[0].index({at::indexing::Slice(), t[1]})),
    FAST(index_select, (random({3, 2}), indices({4}, 3)), t[0].index_select(0, t[1])),
    FAST(embedding, (random({3, 2}), indices({4}, 3)), at::embedding(t[0], t[1])),
    FAST(one_hot, (indices({3}, 3)), at::one_hot(t[0], 3)),
    FAST(linear, (random({3}), random({2, 3}), random({2})), at::linear(t[0], t[1], t[2])),
    FAST(linear_batch, (random({2, 3}), random({2, 3})), at::linear(t[0], t[1])),
    FAST(matrix_vector, (random({3, 3}), random({3})), t[0].matmul(t[1])),
    FAST(vector_matrix, (random({3}), random({2, 3, 2})), t[0].matmul(t[1])),
    FAST(vector_vector, (random({3}), random({3})), t[0].matmul(t[1])),
    FAST(batched_product, (random({2, 1, 2, 3}), random({3, 3, 2})), t[0].matmul(t[1])),
    FAST(mm, (random({3, 2}), random({2, 3})), t[0].mm(t[1])),
    FAST(layer_norm, (random({2, 3}), random({3})), at::layer_norm(t[0], {3}, t[1])),
    FAST(mse, (random({3}), random({3})), at::mse_loss(t[0], t[1])),
    FAST(logistic_loss, (random({2, 3}), unit({2, 3})),
         at::binary_cross_entropy_with_logits(t[0], t[1], {}, {}, at::Reduction::Sum)),
    FAST(conv2d, (random({1, 1, 4, 4}), random({2, 1, 3, 3})), at::conv2d(t[0], t[1])),
    FAST(inverse, (random({3, 3})), t[0].inverse()),
    ANY(roll_zero_dim, (zero_dim()), t[0].roll(1)),
    ANY(roll, (random({3, 2})), t[0].roll(1)),
    ANY(sum_zero_dim_along, (zero_dim()), t[0].sum(0) + t[0].softmax(-1)),
    ANY(cov, (random({2, 3})), t[0].cov()),
    ANY(cross_entropy, (random({3, 3}), indices({3}, 3)), at::cross_entropy_loss(t[0], t[1])),
    ANY(fixed_mask, (random({3})), t[0].index({at::tensor({1, 0, 1}).to(at::kBool)})),
    ANY(batch_norm, (random({3, 2}), random({2})),
        at::batch_norm(t[0], t[1], {}, {}, {}, true, 0.1, 1e-5, false)),
    ANY(attention, (random({1, 2, 3, 4}), random({3, 3})),
        at::scaled_dot_product_attention(t[0], t[0] * 2, t[0].sin(), t[1])),
    ANY(lstm, (random({3, 1, 2}), random({1, 1, 2}), random({8, 2})),
        std::get<0>(at::lstm(t[0], {t[1], t[1]}, {t[2], t[2]}, false, 1, 0, true, false, false))),
    ANY(gru, (random({3, 1, 2}), random({1, 1, 2}), random({6, 2})),
        std::get<0>(at::gru(t[0], t[1], {t[2], t[2]}, false, 1, 0, true, false, false))),
};

class Operators : public ::testing::TestWithParam<size_t> {};

TEST_P(Operators, GiveWhatEachSampleGives) {
  const Case& c = kCases[GetParam()];
  const LoopLog log({.forbid = c.tier == Tier::kFast});
  expect_per_sample(c.function, c.examples());
}

INSTANTIATE_TEST_SUITE_P(All, Operators, ::testing::Range<size_t>(0, kCases.size()),
                         [](const auto& info) { return kCases[info.param].name; });

TEST(Operators, ConvolutionKeepsBothPlates) {
  const Plate a("a", 2);
  const Plate b("b", 3);
  const Tensor y = at::conv2d(wrap(at::ones({2, 3, 1, 1, 4, 4}), {a, b}), at::ones({1, 1, 3, 3}));
  EXPECT_THAT(plates(y), ElementsAre(a, b));
  EXPECT_TRUE(close(unwrap(y), at::full({2, 3, 1, 1, 2, 2}, 9.0F)));
}

TEST(Operators, APlatedScalarPromotesAsAScalar) {
  const Tensor x = wrap(values({1, 2, 3}), Plate("plate", 3));
  EXPECT_EQ((x * at::ones(2)).scalar_type(), at::kFloat);
  EXPECT_EQ((x.to(at::kFloat) * scalar(1)).scalar_type(), at::kDouble);
  EXPECT_EQ((x * at::ones(2, at::kHalf)).scalar_type(), at::kHalf);
}

TEST(Operators, APlatedIndexLooksUpOneValueForEachSample) {
  if (!internal::kIndexesByBatchedScalars) GTEST_SKIP() << "this libtorch reads the index";
  const Tensor table = at::arange(1, 7, at::kDouble).view({2, 3});
  const Tensor i = tag(wrap(at::tensor({0L, 2L}), Plate("plate", 2)), "i");
  const Tensor columns = table.index({at::indexing::Slice(), i});
  EXPECT_TRUE(close(unwrap(columns), values({1, 4, 3, 6}).view({2, 2})));
  EXPECT_THAT(tags(table[0].index({i})), ElementsAre("i"));
  EXPECT_TRUE(fails([&] { table[i]; }, {"table.index({z})"}));
}

TEST(Operators, ErrorsAreThoseOfOneSample) {
  const Tensor x = wrap(random({3, 3}), Plate("plate", 3));
  EXPECT_TRUE(fails([&] { x.sum(1); }, {"[-1, 0]"}));
  EXPECT_TRUE(fails([&] { x.sum(-2); }, {"[-1, 0]"}));
  EXPECT_TRUE(fails([&] { x + random({2}); }, {"dimension 0"}));
  EXPECT_TRUE(fails([&] { x.mm(random({3, 3})); }, {"matrix"}));
  EXPECT_TRUE(fails([&] { x.tril(); }, {"at least 2 dimensions"}));
}

TEST(Operators, ShapesThatDifferBetweenSamplesAreRefused) {
  const Tensor x = wrap(values({1, 0, 1, 1}).view({2, 2}), Plate("plate", 2));
  EXPECT_TRUE(fails([&] { x.nonzero(); }, {"aten::nonzero", "plate (2)", "where"}));
}

TEST(Operators, RandomOnesDrawForEachSample) {
  const Tensor x = wrap(at::ones({2, 1000}), Plate("plate", 2));
  const Tensor shared = wrap(at::ones(1000).expand({2, 1000}), Plate("plate", 2));
  for (const Tensor& noise :
       {at::dropout(x, 0.5, true), at::rand_like(shared), at::bernoulli(x / 2),
        at::normal(x, at::ones(1000)), x.clone().exponential_(), x.multinomial(1000, true),
        at::feature_dropout(x.view({1, -1, 1}), 0.5, true)}) {
    const Tensor both = unwrap(noise).to(at::kDouble);
    const Tensor centred = both - both.mean();
    EXPECT_GT(centred.std().item<double>(), 0);
    EXPECT_TRUE(has_mean(centred[0] * centred[1], 0));
  }
}

TEST(Operators, BatchNormAveragesTheSamplesRunningStatistics) {
  const Tensor x = wrap(values({0, 2, 10, 12}).view({2, 2, 1}), Plate("plate", 2));
  const Tensor mean = values({0});
  const Tensor variance = values({1});
  const Tensor y = at::batch_norm(x, {}, {}, mean, variance, true, 0.1, 1e-5, false);
  EXPECT_TRUE(close(unwrap(y), values({-1, 1, -1, 1}).view({2, 2, 1}), 1e-5));
  EXPECT_TRUE(close(mean, values({0.1 * (1 + 11) / 2})));
  EXPECT_TRUE(close(variance, values({0.9 + 0.1 * 2})));
}

TEST(Operators, AutocastGivesThePlainDtype) {
  const Plate plate("plate", 2);
  const Tensor x = at::ones({2, 3});
  const Tensor weight = at::ones({2, 2, 3});
  at::autocast::set_autocast_enabled(at::kCPU, true);
  for (const std::optional<Tensor>& bias : {std::optional<Tensor>(), std::optional(at::ones(2))}) {
    EXPECT_EQ(at::linear(x[0], weight[0], bias).scalar_type(), at::kBFloat16);
    EXPECT_EQ(at::linear(wrap(x, plate), weight[0], bias).scalar_type(), at::kBFloat16);
    EXPECT_EQ(at::linear(x[0], wrap(weight, plate), bias).scalar_type(), at::kBFloat16);
  }
  at::autocast::set_autocast_enabled(at::kCPU, false);
}

TEST(Operators, WorkInInferenceModeOnValuesFromOutside) {
  const Tensor all = random({2, 3}).requires_grad_();
  const Tensor x = wrap(all, Plate("plate", 2));
  const c10::InferenceMode inference;
  EXPECT_TRUE(close(unwrap(x.slice(0, 1)), all.slice(1, 1)));
  EXPECT_TRUE(close(unwrap(x.detach()), all.detach()));
  EXPECT_TRUE(close(unwrap(x.exp().add_(1).flip(0)), all.exp().add_(1).flip(1)));
}

Tensor last_minus_first(const Tensor& x) { return x[-1] - x[0]; }

TORCH_LIBRARY(aleator_test, library) { library.def("last_minus_first", &last_minus_first); }

TEST(Operators, AUsersOwnTakesTheLoopAndSaysSo) {
  const auto op = c10::Dispatcher::singleton()
                      .findSchemaOrThrow("aleator_test::last_minus_first", "")
                      .typed<Tensor(const Tensor&)>();
  expect_per_sample([&](const Tensors& t) { return op.call(t[0]); }, {random({3, 2})});

  const Tensor x = wrap(random({3, 2}), Plate("plate", 3));
  const LoopLog log;
  op.call(x.exp());
  EXPECT_THAT(log.calls(), ElementsAre(std::pair("aleator_test::last_minus_first", 1)));
  const LoopLog strict({.forbid = true});
  EXPECT_TRUE(fails([&] { op.call(x); }, {"last_minus_first", "once for each sample"}));
}

TEST(Operators, LibtorchsTransformerLayers) {
  torch::nn::TransformerDecoderLayer layer(
      torch::nn::TransformerDecoderLayerOptions(4, 2).dim_feedforward(8).dropout(0));
  layer->to(at::kDouble);
  const Tensor targets = random({2, 3, 1, 4});
  const Tensor memory = random({5, 1, 4});
  const Tensor both = unwrap(layer->forward(independent(targets, 0, "data"), memory));
  for (const int64_t i : {0, 1}) EXPECT_TRUE(close(both[i], layer->forward(targets[i], memory)));
}

}  // namespace
}  // namespace aleator::test
