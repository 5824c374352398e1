#include <torch/csrc/autograd/custom_function.h>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

Program capture_one(const std::function<Tensor(const Tensor&)>& function, const Tensor& example) {
  return capture([&](const Tensors& x) { return Tensors{function(x[0])}; }, {example});
}

TEST(Replay, RunsOnNewInputsWithFrozenConstants) {
  const Tensor weight = random({2, 3});
  const Tensor original = weight.clone();
  const Program program = capture_one(
      [&](const Tensor& x) { return at::linear(x, weight).relu().mul(2); }, random({4, 3}));
  weight.zero_();
  EXPECT_EQ(program.listing(), R"(input %0: float64[4, 3]
constant %1: float64[2, 3]
aten::linear(%0, %1, None) -> %2: float64[4, 2]
aten::relu(%2) -> %3: float64[4, 2]
aten::mul.Scalar(%3, 2) -> %4: float64[4, 2]
output %4
)");
  const Tensor x = random({4, 3}).requires_grad_();
  const Tensor expected = at::linear(x, original).relu().mul(2);
  EXPECT_TRUE(at::equal(program({x})[0], expected));
  EXPECT_TRUE(close(derivative(program({x})[0], x), derivative(expected, x)));

  const Plate plate("n", 5);
  const Tensor many = random({5, 4, 3});
  const Tensor all = program({tag(wrap(many, plate), "x")})[0];
  EXPECT_TRUE(close(unwrap(all), at::linear(many, original).relu().mul(2)));
  EXPECT_THAT(tags(all), ElementsAre("x"));
}

TEST(Replay, KeepsViewsAndWrites) {
  const TensorFunction function = [](const Tensors& in) {
    const Tensor copy = in[0].clone();
    const Tensor column = copy.t()[1];
    copy.mul_(in[1]);
    column.add_(1);
    in[1].slice(0, 0, 2).neg_();
    copy.t_();
    return Tensors{copy, column, in[1].view({3, 1})};
  };
  const Program program = capture(function, {random({2, 3}), random({3})});
  EXPECT_TRUE(verify(program, function, {random({2, 3}), random({3})}, {0, 0}));
  const Tensor given = values({1, 2, 3});
  const Tensors out = program({random({2, 3}), given});
  EXPECT_TRUE(close(given, values({-1, -2, 3})));
  EXPECT_TRUE(out[2].is_alias_of(given) && out[0].is_alias_of(out[1]));
}

TEST(Replay, ConstantsStartAfreshAndCannotBeSpoiled) {
  const Tensor total = values({1});
  const Tensor table = values({5, 6}).expand({3, 2});
  const Program program = capture(
      [&](const Tensors& x) { return Tensors{total.add_(x[0]).clone(), table}; }, {values({10})});
  program({values({3})})[1][0].zero_();
  const Tensors again = program({values({3})});
  EXPECT_TRUE(close(again[0], values({4})));
  EXPECT_TRUE(close(again[1], table));
}

TEST(Replay, RefusesWhereTheFunctionCouldBranch) {
  const Program branch =
      capture_one([](const Tensor& x) { return x.sum().gt(0).item<bool>() ? x.exp() : x.neg(); },
                  values({1, 2}));
  EXPECT_TRUE(close(branch({values({3, -1})})[0], values({3, -1}).exp()));
  EXPECT_TRUE(
      fails([&] { branch({values({-3, 1})}); }, {"call 2", "aten::item", "False", "branched"}));

  const Program count =
      capture_one([](const Tensor& x) { return x.mul(x.nonzero().size(0)); }, values({1, 0}))
          .simplified();
  EXPECT_TRUE(close(count({values({0, 4})})[0], values({0, 4})));
  EXPECT_TRUE(fails([&] { count({values({2, 4})}); }, {"aten::nonzero", "int64[2, 1]"}));

  const Program nan = capture_one([](const Tensor& x) { return x.mul(x.item()); }, scalar(NAN));
  EXPECT_TRUE(nan({scalar(NAN)})[0].isnan().item<bool>());
  EXPECT_TRUE(fails([&] { branch({values({1})}); }, {"input 0", "float64[1]", "float64[2]"}));
  EXPECT_TRUE(fails([&] { branch({values({1, 2}).to(at::kFloat)}); }, {"input 0", "float32"}));
  EXPECT_TRUE(fails([&] { branch({}); }, {"takes 1 inputs"}));
}

TEST(Replay, OtherStridesGiveTheFunctionsResultOrARefusal) {
  const Program flat =
      capture_one([](const Tensor& x) { return x.contiguous().view(-1).neg(); }, random({2, 3}));
  const Tensor turned = random({3, 2}).t();
  EXPECT_TRUE(close(flat({turned})[0], turned.reshape(-1).neg()));

  const Program write =
      capture_one([](const Tensor& x) { return x.reshape(-1).zero_(); }, random({2, 3}));
  EXPECT_TRUE(fails([&] { write({turned}); }, {"input 0", "strides"}));
  const Program copying = capture_one([](const Tensor& x) { return x.reshape(-1).zero_(); },
                                      random({2, 6}).slice(1, 0, 3));
  const Tensor dense = at::ones({2, 3}, at::kDouble);
  EXPECT_TRUE(fails([&] { copying({dense}); }, {"input 0", "strides"}));
  EXPECT_EQ(dense.sum().item<double>(), 6);

  const Program both = capture([](const Tensors& x) { return Tensors{x[0].add_(1) + x[1]}; },
                               {random({2}), random({2})});
  const Tensor same = values({1, 2});
  EXPECT_TRUE(fails([&] { both({same, same}); }, {"shares memory"}));
  EXPECT_TRUE(close(same, values({1, 2})));
}

TEST(Replay, DrawsAnewAndKeepsNoGrad) {
  const auto function = [](const Tensor& x) {
    const Tensor stopped = (at::NoGradGuard(), x.mul(3));
    return at::dropout(x, 0.5, true) + stopped;
  };
  const Program program = capture_one(function, random({50}));
  const Tensor x = random({50}).requires_grad_();
  at::manual_seed(1);
  const Tensor expected = function(x);
  at::manual_seed(1);
  const Tensor actual = program({x})[0];
  EXPECT_TRUE(at::equal(actual, expected));
  EXPECT_TRUE(close(derivative(actual, x), derivative(expected, x)));
  EXPECT_FALSE(at::equal(program({x})[0], expected));
}

struct Sevenfold : torch::autograd::Function<Sevenfold> {
  static Tensor forward(torch::autograd::AutogradContext* /*context*/, const Tensor& x) {
    return x.clone();
  }
  static Tensors backward(torch::autograd::AutogradContext* /*context*/, const Tensors& g) {
    return {g[0] * 7};
  }
};

TEST(Capture, RefusesWhatItCouldNotReplay) {
  const Tensor outside = random({4});
  const Tensor tracked = tag(random({2}), "t");
  const Tensor x = random({2});
  const auto refuses = [&](const std::function<Tensor(const Tensor&)>& function, const char* why) {
    return fails([&] { capture_one(function, x); }, {"capture", why});
  };
  EXPECT_TRUE(refuses([](const Tensor& t) { return Graph().sample("z", Normal(t, 1.0)); },
                      "aleator::sample"));
  EXPECT_TRUE(refuses([](const Tensor& t) { return unwrap(t); }, "aleator::unwrap"));
  EXPECT_TRUE(refuses([&](const Tensor& t) { return t + tracked; }, "must be plain"));
  EXPECT_TRUE(refuses([](const Tensor& t) { return t.variable_data(); }, ".data"));
  EXPECT_TRUE(refuses([](const Tensor& t) { return t.to_sparse(); }, "sparse"));
  EXPECT_TRUE(refuses([](const Tensor& t) { return t.as_strided({1}, {1}, 1); }, "storage_offset"));
  EXPECT_TRUE(refuses([](const Tensor& /*t*/) { return at::from_file("absent", false, 1); },
                      "touches files"));
  const Tensor half = outside.slice(0, 0, 2);
  EXPECT_TRUE(refuses([&](const Tensor& t) { return half.add_(t).sum() + outside; }, "share"));
  EXPECT_TRUE(refuses(
      [](const Tensor& t) {
        const Tensor own = t.clone().requires_grad_();
        return derivative(own.logsumexp(0), own);
      },
      "backward pass"));
  EXPECT_TRUE(refuses(
      [](const Tensor& t) {
        try {
          return at::linalg_cholesky(t.diag().abs().neg());
        } catch (const c10::Error&) {
          return t;
        }
      },
      "threw"));
  EXPECT_TRUE(refuses([&](const Tensor& t) { return t - x; }, "closure"));
  EXPECT_TRUE(
      refuses([](const Tensor& t) { return at::manual_seed(7), at::rand_like(t); }, "seeds"));
  const at::Generator own = at::detail::createCPUGenerator(1);
  EXPECT_TRUE(
      refuses([&](const Tensor& /*t*/) { return at::rand({1}, own); }, "default generator"));

  const Program custom =
      capture_one([](const Tensor& t) { return Sevenfold::apply(t) + t; }, leaf(1));
  EXPECT_TRUE(close(custom({scalar(2)})[0], scalar(4)));
  EXPECT_TRUE(fails([&] { custom({leaf(2)}); }, {"custom autograd Function"}));
}

TEST(Capture, FollowsTheDataOfAComputedTensor) {
  const Program program =
      capture_one([](const Tensor& x) { return x.exp().variable_data() + 1; }, random({2}));
  EXPECT_TRUE(close(program({values({0, 1})})[0], values({0, 1}).exp() + 1));
}

}  // namespace
}  // namespace aleator::test
