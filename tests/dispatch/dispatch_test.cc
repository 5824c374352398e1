#include <ATen/ThreadLocalState.h>
#include <torch/csrc/autograd/custom_function.h>

#include <thread>

#include "aleator/dispatch/fast_kernel.h"
#include "aleator/dispatch/internal/hook.h"
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using Log = std::vector<std::string>;
Log events;

struct Box : Wrapper {
  Box(const WrapperType& type, Tensor inner) : Wrapper(type, std::move(inner)) {}
  Tensor rewrap(Tensor other) const override { return make<Box>(type(), std::move(other)); }
};

// Logs each call and passes it on.
struct BoxType : WrapperType {
  using WrapperType::WrapperType;
  Tensor box(const Tensor& t) const { return Wrapper::make<Box>(*this, t); }
  bool holds(const Tensor& t) const {
    return Wrapper::of(t) != nullptr && &Wrapper::of(t)->type() == this;
  }
  Tensor open(const Tensor& t) const { return holds(t) ? Wrapper::of(t)->inner() : t; }

  std::optional<Values> handle(const Call& call) const override {
    events.push_back(name() + " " + call.name());
    if (declines) return std::nullopt;
    const Values opened = map_tensors(call.arguments(), [&](const Tensor& t) { return open(t); });
    return map_tensors(call.run(opened), [&](const Tensor& t) { return box(t); });
  }
  bool declines = false;
};

struct Logger : Mode {
  explicit Logger(std::string name) : name(std::move(name)) {}
  Values handle(const Call& call) override {
    events.push_back(name + " " + call.name());
    return call.run();
  }
  std::string name;
};

struct Scripted : Mode {
  explicit Scripted(std::function<Values(const Call&)> script) : script(std::move(script)) {}
  Values handle(const Call& call) override { return script(call); }
  std::function<Values(const Call&)> script;
};

class Dispatch : public ::testing::Test {
 protected:
  Dispatch() { events.clear(); }
  BoxType a{"a"};
  BoxType b{"b"};
  const Tensor x = values({1, 2});
};

TEST_F(Dispatch, CallKnowsWhichArgumentsItWrites) {
  Scripted mode([](const Call& call) {
    EXPECT_TRUE(call.writes(0));
    EXPECT_FALSE(call.writes(1));
    EXPECT_THROW(call.writes(2), c10::IndexError);
    events.push_back(call.name());
    return call.run();
  });
  const ModeScope scope(mode);
  x.mul_(x);
  EXPECT_EQ(events, std::vector<std::string>{"aten::mul_"});
}

TEST_F(Dispatch, HandlerSeesTheCallAsTheUserMadeIt) {
  const Tensor weight = random({3, 2});
  const Tensor result = at::linear(a.box(x), weight);
  EXPECT_THAT(events, ElementsAre("a aten::linear"));
  EXPECT_TRUE(close(a.open(result), at::linear(x, weight)));
}

TEST_F(Dispatch, FindsWrappersInLists) {
  EXPECT_TRUE(close(a.open(at::cat({x, a.box(x)})), values({1, 2, 1, 2})));
  const c10::List<std::optional<Tensor>> indices{std::nullopt, a.box(at::tensor({1L}))};
  EXPECT_TRUE(close(a.open(x.unsqueeze(0).index(indices)), values({2}).view({1, 1})));
}

TEST_F(Dispatch, AsksTypesByPriorityThenByArgument) {
  const BoxType urgent("urgent", 1);
  (void)b.box(x).add(a.box(x));
  (void)b.box(x).add(urgent.box(x));
  EXPECT_THAT(events, ElementsAre("b aten::add", "a aten::add", "urgent aten::add", "b aten::add"));
}

TEST_F(Dispatch, ATypeMayDecline) {
  struct Greedy : BoxType {
    using BoxType::BoxType;
    std::optional<Values> handle(const Call& /*call*/) const override { return Values{scalar(7)}; }
  } const greedy("greedy");
  a.declines = true;
  EXPECT_TRUE(close(a.box(x).add(greedy.box(x)), scalar(7)));
  b.declines = true;
  EXPECT_TRUE(fails([&] { a.box(x).add(b.box(x)); }, {"aten::add", "declined", "a, b"}));
}

TEST_F(Dispatch, WrappersNestAndKeepTheirOrder) {
  const Tensor sum = b.box(x).add(a.box(b.box(x)));
  EXPECT_THAT(events, ElementsAre("a aten::add", "b aten::add"));
  EXPECT_TRUE(close(b.open(a.open(sum)), 2 * x));
  EXPECT_TRUE(close(a.open(a.open(a.box(a.box(x)).neg())), -x));
  EXPECT_TRUE(fails([&] { a.box(b.box(x)).add(b.box(a.box(x))); }, {"different orders"}));
}

TEST_F(Dispatch, TrackedTensorsNestWithOtherTypes) {
  const Plate plate("plate", 2);
  const Tensor product = a.box(scalar(3)) * tag(wrap(a.box(x), plate), "x");
  EXPECT_THAT(tags(product), ElementsAre("x"));
  EXPECT_TRUE(close(a.open(unwrap(product)), 3 * x));
  EXPECT_TRUE(fails([&] { plates(a.box(wrap(x, plate))); }, {"plates", "hides"}));
}

TEST_F(Dispatch, GradientsReachPlainTensorsWithoutTheHook) {
  const Tensor w = leaf(3);
  const Tensor loss = a.open(a.box(x).mul(w).sum());
  events.clear();
  loss.backward();
  EXPECT_THAT(events, IsEmpty());
  EXPECT_TRUE(close(w.grad(), scalar(3)));
}

TEST_F(Dispatch, WhatBypassesTheDispatcherWorksOrThrows) {
  struct Twice : torch::autograd::Function<Twice> {
    static Tensor forward(torch::autograd::AutogradContext* /*context*/, const Tensor& t) {
      return t * 2;
    }
    static Tensors backward(torch::autograd::AutogradContext* /*context*/, Tensors g) { return g; }
  };
  const Tensor inner = leaf(1);
  const Tensor boxed = a.box(inner);
  EXPECT_TRUE(close(a.open(boxed.data()), scalar(1)));
  EXPECT_TRUE(fails([&] { boxed.data_ptr(); }, {"data_ptr", "values()"}));
  EXPECT_TRUE(fails([&] { scalar(0).set_data(boxed); }, {"set_data"}));
  boxed.set_data(scalar(3));
  EXPECT_TRUE(close(inner, scalar(3)));
  boxed.neg().backward();
  EXPECT_TRUE(close(inner.grad(), scalar(-1)));
  // The Function's own derivative is 1, not 2.
  Twice::apply(boxed).neg().backward();
  EXPECT_TRUE(close(inner.grad(), scalar(-2)));
  EXPECT_TRUE(fails([&] { a.box(Tensor()); }, {"undefined"}));
  EXPECT_TRUE(fails([&] { a.box(x.to_sparse()); }, {"sparse"}));
}

const BoxType fast("fast");

Tensor fast_max(const Operator<const Tensor&, const Tensor&>& op, const Tensor& p,
                const Tensor& q) {
  if (p.dim() == 0) return {};
  events.emplace_back("fast kernel");
  return fast.box(op.call(fast.open(p), fast.open(q)));
}

TEST_F(Dispatch, AFastKernelIsOnlyAShortCut) {
  register_fast_kernel(fast, "aten::maximum", &fast_max);
  EXPECT_TRUE(close(fast.open(at::maximum(-x, fast.box(x))), x));
  EXPECT_THAT(events, ElementsAre("fast kernel"));

  events.clear();
  (void)at::maximum(fast.box(scalar(0)), x);
  (void)at::maximum(a.box(x), fast.box(x));
  EXPECT_THAT(events, ElementsAre("fast aten::maximum", "a aten::maximum", "fast kernel"));
  EXPECT_TRUE(close(unwrap(at::maximum(wrap(x, {}), -x)), x));

  events.clear();
  Logger logger("mode");
  const ModeScope scope(logger);
  (void)at::maximum(fast.box(x), x);
  EXPECT_THAT(events, ElementsAre("mode aten::maximum", "fast kernel"));
}

TEST_F(Dispatch, RefusesABadFastKernel) {
  EXPECT_TRUE(
      fails([] { register_fast_kernel(fast, "aten::nothing", &fast_max); }, {"no operator"}));
  EXPECT_TRUE(
      fails([] { register_fast_kernel(fast, "aten::mul_.Tensor", &fast_max); }, {"writes"}));
  EXPECT_TRUE(fails([] { register_fast_kernel(fast, "aten::neg", &fast_max); }, {"signature"}));
  register_fast_kernel(fast, "aten::minimum", &fast_max);
  EXPECT_TRUE(fails([] { register_fast_kernel(fast, "aten::minimum", &fast_max); }, {"already"}));
}

TEST_F(Dispatch, ModesRunFromTheInsideOutThenWrappers) {
  const Tensor weight = random({3, 2});
  Logger outer("outer");
  Logger inner("inner");
  {
    const ModeScope outer_scope(outer);
    const ModeScope inner_scope(inner);
    (void)at::linear(a.box(x), weight);
    (void)at::zeros(2);
  }
  (void)x.neg();
  EXPECT_THAT(events, ElementsAre("inner aten::linear", "outer aten::linear", "a aten::linear",
                                  "inner aten::zeros", "outer aten::zeros"));
}

TEST_F(Dispatch, AModeMayChangeACall) {
  Scripted negate([](const Call& call) {
    return call.run(map_tensors(call.arguments(), [](const Tensor& t) { return t.neg(); }));
  });
  std::optional<ModeScope> scope(std::in_place, negate);
  const Tensor sum = x.sum();
  scope.reset();
  EXPECT_TRUE(close(sum, scalar(-3)));
}

TEST_F(Dispatch, ModesUnwindOnExceptions) {
  Logger logger("outer");
  Scripted thrower([](const Call& /*call*/) -> Values { TORCH_CHECK(false, "on purpose"); });
  {
    const ModeScope outer(logger);
    EXPECT_TRUE(fails(
        [&] {
          const ModeScope inner(thrower);
          x.neg();
        },
        {"on purpose"}));
    EXPECT_THROW(x.sum(3), c10::Error);
    (void)x.abs();
  }
  EXPECT_THAT(events, ElementsAre("outer aten::sum", "outer aten::abs"));
  EXPECT_FALSE(c10::impl::tls_is_dispatch_key_included(internal::kKey));
}

TEST_F(Dispatch, ScopesMayEndOutOfOrder) {
  Logger first("first");
  Logger second("second");
  auto first_scope = std::make_unique<ModeScope>(first);
  auto second_scope = std::make_unique<ModeScope>(second);
  first_scope.reset();
  (void)x.neg();
  second_scope.reset();
  (void)x.neg();
  EXPECT_THAT(events, ElementsAre("second aten::neg"));
}

TEST_F(Dispatch, AModeStaysOnItsThread) {
  Logger logger("mode");
  Tensor result;
  {
    const ModeScope scope(logger);
    const at::ThreadLocalState state;
    std::thread([&] {
      const at::ThreadLocalStateGuard as_torch_does(state);
      result = x.neg().cumsum(0);
    }).join();
  }
  EXPECT_THAT(events, IsEmpty());
  EXPECT_TRUE(close(result, values({-1, -3})));
}

TEST_F(Dispatch, AHandlersMistakeIsAnError) {
  Scripted forgetful([](const Call& /*call*/) { return Values(); });
  Scripted terse([](const Call& call) { return call.run({}); });
  const auto run_under = [&](Mode& mode) {
    const ModeScope scope(mode);
    x.neg();
  };
  EXPECT_TRUE(fails([&] { run_under(forgetful); }, {"aten::neg", "0 results"}));
  EXPECT_TRUE(fails([&] { run_under(terse); }, {"aten::neg", "0 arguments"}));
}

TEST(Hook, RefusesAnotherVersionOfLibtorch) {
  EXPECT_TRUE(fails([] { internal::check_torch_version({{"TORCH_VERSION", "1.0.0"}}); },
                    {"built for libtorch", "1.0.0 is loaded"}));
}

}  // namespace
}  // namespace aleator::test
