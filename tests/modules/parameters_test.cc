// Wrappers in modules and in autograd. The oracle is the same code on plain tensors.
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/nn.h>
#include <torch/optim.h>
#include <torch/serialize.h>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

namespace nn = torch::nn;
using torch::autograd::AutogradContext;

struct LabelType : WrapperType {
  LabelType() : WrapperType("label") {}
  std::optional<Values> handle(const Call& call) const override;
} const label_type;

struct Label : Wrapper {
  explicit Label(Tensor inner) : Wrapper(label_type, std::move(inner)) {}
  Tensor rewrap(Tensor other) const override { return make<Label>(std::move(other)); }
};

Tensor labelled(const Tensor& t) { return Wrapper::make<Label>(t); }
bool is_labelled(const Tensor& t) { return dynamic_cast<Label*>(Wrapper::of(t)) != nullptr; }
Tensor bare(const Tensor& t) { return is_labelled(t) ? Wrapper::of(t)->inner() : t; }

std::optional<Values> LabelType::handle(const Call& call) const {
  return map_tensors(call.run(map_tensors(call.arguments(), bare)), labelled);
}

const CompoundType scaled_type("scaled", {"codes", "scale"});

struct Scaled : CompoundWrapper {
  Scaled(const Tensor& codes, const Tensor& scale)
      : CompoundWrapper(scaled_type, {codes, scale}, codes.sizes(), scale.scalar_type()) {}
  Tensor values() const override { return parts()[0] * parts()[1]; }
  Tensor with_parts(at::TensorList p) const override { return make<Scaled>(p[0], p[1]); }
};

Tensor scaled(const Tensor& codes, const Tensor& scale) {
  return Wrapper::make<Scaled>(codes, scale);
}

// Its backward is not that of its forward, so that a test can tell that it ran.
struct TripledGradient : torch::autograd::Function<TripledGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& t) {
    context->save_for_backward({t});
    return t.square();
  }
  static Tensors backward(AutogradContext* context, Tensors gradients) {
    return {6 * gradients[0] * context->get_saved_variables()[0]};
  }
};

struct Layer : nn::Cloneable<Layer> {
  explicit Layer(std::function<Tensor(Layer&)> make) : add_weight(std::move(make)) { reset(); }
  void reset() override { weight = add_weight(*this); }
  Tensor forward(const Tensor& x) const { return loss(x); }
  Tensor loss(const Tensor& x) const {
    return at::linear(x.to(weight.dtype()), weight).tanh().square().sum();
  }

  std::function<Tensor(Layer&)> add_weight;
  Tensor weight;
};

std::shared_ptr<Layer> layer_of(const Tensor& weight, bool wrapped) {
  return std::make_shared<Layer>([=](Layer& layer) {
    return layer.register_parameter("weight", wrapped ? labelled(weight.clone()) : weight.clone());
  });
}

std::shared_ptr<Layer> layer_of_parts(const Tensor& codes, const Tensor& scale) {
  return std::make_shared<Layer>([=](Layer& layer) {
    return register_parts(layer, "weight", scaled(pack(codes, 3), scale.clone().requires_grad_()));
  });
}

using MakeOptimiser = std::function<std::unique_ptr<torch::optim::Optimizer>(const Tensors&)>;

void train(Layer& layer, const MakeOptimiser& make, const Tensor& x) {
  const auto optimiser = make(layer.parameters());
  for (int step = 0; step < 4; ++step) {
    step < 2 ? optimiser->zero_grad(step == 0) : layer.zero_grad(step == 2);
    layer.loss(x).backward();
    layer.loss(2 * x).backward();
    nn::utils::clip_grad_norm_(layer.parameters(), 0.5);
    optimiser->step();
  }
}

class Parameters : public ::testing::Test {
 protected:
  Parameters() { at::manual_seed(0); }
  Tensor x() const { return x_; }
  const Tensor start = at::arange(6, at::kDouble).sin().view({2, 3});
  const Tensor codes = values({1, 0, 3, 7, 2, 5}).view({2, 3});
  const Tensor scale = values({0.1, -0.05}).view({2, 1});

 private:
  const Tensor x_ = at::arange(12, at::kDouble).cos().view({4, 3});
};

TEST_F(Parameters, ATransparentWrapperTrainsAsAPlainTensorDoes) {
  using namespace torch::optim;
  const std::vector<MakeOptimiser> optimisers = {
      [](auto& p) {
        return std::make_unique<SGD>(p, SGDOptions(0.1).momentum(0.9).weight_decay(0.1));
      },
      [](auto& p) { return std::make_unique<AdamW>(p, AdamWOptions(0.1).amsgrad(true)); },
      [](auto& p) { return std::make_unique<RMSprop>(p, RMSpropOptions(0.1)); }};
  for (const MakeOptimiser& make : optimisers) {
    const auto plain = layer_of(start, false), wrapped = layer_of(start, true);
    train(*plain, make, x());
    train(*wrapped, make, x());
    ASSERT_TRUE(is_labelled(wrapped->weight) && is_labelled(wrapped->weight.grad()));
    EXPECT_FALSE(close(plain->weight, start));
    EXPECT_TRUE(close(bare(wrapped->weight), plain->weight));
    EXPECT_TRUE(close(bare(wrapped->weight.grad()), plain->weight.grad()));
  }
}

TEST_F(Parameters, AutogradTakesATransparentWrapperItself) {
  const auto run = [&](const Tensor& w) {
    const Tensor hidden = w.sin();
    hidden.retain_grad();
    hidden.register_hook([](const Tensor& g) { return g + 1; });
    Tensor written = hidden * 2;
    written.mul_(w);
    const Tensor loss = TripledGradient::apply(written).sum() + TripledGradient::apply(w).sum();
    // After the forward pass, which is as late as it can be.
    w.register_hook([](const Tensor& g) { return g * 2; });
    Tensors found = torch::autograd::grad({loss}, {w, written}, {}, true, /*create_graph=*/true);
    found.push_back(torch::autograd::grad({found[0].sum()}, {w}, {}, true)[0]);
    loss.backward();
    found.insert(found.end(), {w.grad(), hidden.grad()});
    return found;
  };
  const Tensors expected = run(start.clone().requires_grad_());
  const Tensors actual = run(labelled(start.clone()).requires_grad_());
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(close(bare(actual[i]), expected[i])) << i;
}

TEST_F(Parameters, ATransparentWrapperCanBeFrozenCastClonedAndSaved) {
  const auto layer = layer_of(start, true);
  layer->weight.requires_grad_(false);
  EXPECT_FALSE(layer->loss(x()).requires_grad());
  layer->weight.requires_grad_(true);
  layer->to(at::kFloat);
  EXPECT_EQ(layer->weight.scalar_type(), at::kFloat);
  layer->loss(x()).backward();
  const auto plain = layer_of(start.to(at::kFloat), false);
  plain->loss(x()).backward();
  EXPECT_TRUE(close(bare(layer->weight.grad()), plain->weight.grad()));

  const auto copy = std::dynamic_pointer_cast<Layer>(layer->clone());
  std::stringstream file;
  torch::save(layer, file);
  auto loaded = layer_of(at::zeros({2, 3}), true);
  torch::load(loaded, file);
  bare(layer->weight).data().zero_();
  for (const auto& other : {copy, loaded}) {
    ASSERT_TRUE(is_labelled(other->weight));
    EXPECT_TRUE(close(bare(other->weight), plain->weight));
  }
}

TEST_F(Parameters, ACustomFunctionMayNotWriteToAWrapper) {
  struct InPlace : torch::autograd::Function<InPlace> {
    static Tensor forward(AutogradContext* context, const Tensor& t) {
      context->mark_dirty({t.mul_(2)});
      return t;
    }
    static Tensors backward(AutogradContext* /*context*/, Tensors g) { return {2 * g[0]}; }
  };
  EXPECT_TRUE(fails([] { InPlace::apply(labelled(leaf(1) * 1)).neg(); }, {"wrote to a label"}));
}

TEST_F(Parameters, EachPartGetsItsGradientThroughACustomFunction) {
  const auto run = [&](const std::function<Tensor(const Tensor&, const Tensor&)>& weight_of) {
    const Tensor a = codes.clone().requires_grad_(), s = scale.clone().requires_grad_();
    s.register_hook([](const Tensor& g) { return g * 2; });
    const Tensor w = weight_of(a, s);
    w.register_hook([](const Tensor& g) { return g + 1; });
    const Tensor loss =
        TripledGradient::apply(w).sum() + at::linear(x(), w).sin().sum() + w.t()[0].sum() + s.sum();
    Tensors found = torch::autograd::grad({loss}, {a, s, w}, {}, true, /*create_graph=*/true);
    found.push_back(torch::autograd::grad({found[1].square().sum()}, {a})[0]);
    return found;
  };
  const Tensors expected = run([](const Tensor& a, const Tensor& s) { return a * s; });
  const Tensors actual = run(scaled);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i])) << i;
}

TEST_F(Parameters, ATensorThatIsNoPartNeverLosesItsGradientInSilence) {
  struct Hidden : Wrapper {
    Hidden(const Tensor& codes, Tensor s)
        : Wrapper(label_type, Tensor(codes), {codes.sizes(), codes.strides(), 0, s.dtype()}),
          scale(std::move(s)) {}
    Tensor rewrap(Tensor other) const override { return make<Hidden>(other, scale); }
    Tensor values() const override { return inner() * scale; }
    Tensor scale;
  };
  struct Total : torch::autograd::Function<Total> {
    static Tensor forward(AutogradContext* /*context*/, const Tensor& t) {
      return Wrapper::of(t)->values().sum();
    }
    static Tensors backward(AutogradContext* /*context*/, Tensors g) {
      return {g[0].expand({2, 3})};
    }
  };
  const Tensor s = leaf(2);
  const Tensor loss = Total::apply(Wrapper::make<Hidden>(codes.to(at::kChar), s)) + s;
  EXPECT_TRUE(fails([&] { derivative(loss, s); }, {"label", "CompoundWrapper"}));
}

TEST_F(Parameters, PartsTrainCastCloneAndLoad) {
  const MakeOptimiser adam = [](auto& p) { return std::make_unique<torch::optim::Adam>(p, 0.01); };
  const auto layer = layer_of_parts(codes, scale);
  EXPECT_THAT(layer->named_parameters().keys(), ElementsAre("weight.scale"));
  const Tensor plain = scale.clone().requires_grad_();
  const auto ours = adam(layer->parameters()), theirs = adam({plain});
  for (int step = 0; step < 3; ++step) {
    ours->zero_grad();
    theirs->zero_grad();
    layer->loss(x()).backward();
    at::linear(x(), codes * plain).tanh().square().sum().backward();
    ours->step();
    theirs->step();
  }
  const auto weights_of = [](const Layer& one) { return one.weight.mul(1).detach(); };
  const Tensor expected = (codes * plain).detach();
  EXPECT_TRUE(close(weights_of(*layer), expected));

  std::stringstream file;
  torch::save(layer, file);
  auto loaded = layer_of_parts(0 * codes, 0 * scale),
       smaller = layer_of_parts(codes.slice(1, 0, 1), scale);
  torch::load(loaded, file);
  EXPECT_TRUE(close(weights_of(*loaded), expected));
  EXPECT_TRUE(
      fails([&] { torch::load(smaller, file.seekg(0)); }, {"codes", "scaled", "in the file"}));
  EXPECT_TRUE(close(weights_of(*smaller), codes.slice(1, 0, 1) * scale));
  EXPECT_TRUE(close(weights_of(dynamic_cast<Layer&>(*layer->clone())), expected));

  layer->zero_grad();
  layer->to(at::kFloat);
  EXPECT_TRUE(close(weights_of(*layer), expected.to(at::kFloat), 1e-6));
  EXPECT_EQ(layer->buffers()[0].scalar_type(), at::kByte);
  layer->loss(x()).backward();
  EXPECT_TRUE(
      close(layer->parameters()[0].grad(),
            derivative(at::linear(x(), codes * plain).tanh().square().sum(), plain).to(at::kFloat),
            1e-5));
}

TEST_F(Parameters, WhatWouldBeLostIsRefusedInTheTypesOwnWords) {
  const Tensor s = scale.clone().requires_grad_();
  const Tensor w = scaled(codes, s);
  {
    const at::NoGradGuard no_grad;
    EXPECT_TRUE(fails([&] { w.mul_(2); }, {"cannot write to a scaled"}));
    EXPECT_TRUE(fails([&] { w.t()[0].zero_(); }, {"cannot write"}));
  }
  const Tensor loss = w.square().sum();
  s.detach().add_(1);
  EXPECT_TRUE(fails([&] { loss.backward(); }, {"scaled", "changed in place"}));
  nn::Module module;
  EXPECT_TRUE(
      fails([&] { module.register_parameter("w", scaled(codes, s)).sum(); }, {"register_parts"}));
  EXPECT_TRUE(fails([&] { register_parts(module, "a", codes); }, {"no wrapper"}));
  EXPECT_TRUE(fails([&] { register_parts(module, "b", wrap(codes)); }, {"tracked"}));
  EXPECT_TRUE(
      fails([&] { register_parts(module, "c", scaled(codes, 2 * s)); }, {"scale", "detach"}));
  for (const Tensor& t : {w, labelled(codes)}) {
    EXPECT_TRUE(fails([&] { t.data_ptr(); }, {Wrapper::of(t)->type().name(), "values()"}));
    EXPECT_FALSE(fails([&] { t.data_ptr(); }, {"unwrap"}));
  }
}

TEST_F(Parameters, WrappersWorkUnderPlatesAndInACompiledStep) {
  for (const auto& [layer, twin] :
       {std::pair(layer_of(start, true), layer_of(start, true)),
        std::pair(layer_of_parts(codes, scale), layer_of_parts(codes, scale))}) {
    const auto model = [&](const Layer& one, Graph& graph) {
      graph.add_cost("loss", one.loss(independent(x(), 0, "data")));
    };
    int runs = 0;
    const auto step = compile([&](Graph& graph, const Tensors& /*inputs*/) {
      ++runs;
      model(*layer, graph);
    });
    torch::optim::SGD ours(layer->parameters(), 0.1), theirs(twin->parameters(), 0.1);
    for (int i = 0; i < 6; ++i) {
      ours.zero_grad();
      theirs.zero_grad();
      const Tensor loss = step();
      const Tensor expected = twin->loss(x()) / 4;
      expected.backward();
      EXPECT_TRUE(close(bare(loss), bare(expected)));
      EXPECT_TRUE(close(bare(layer->parameters()[0].grad()), bare(twin->parameters()[0].grad())));
      ours.step();
      theirs.step();
      // A replay must read the codes too.
      for (const auto& one : {layer, twin}) {
        for (const Tensor& bytes : one->buffers()) bytes.bitwise_xor_(i);
      }
    }
    EXPECT_LE(runs, 3) << step.why_uncompiled();
  }
}

TEST_F(Parameters, FunctionalCallReplacesWrappersAndParts) {
  for (const auto& layer : {layer_of(start, true), layer_of_parts(codes, scale)}) {
    const auto loss = [&](const Tensors& state, const Tensor& row) {
      return functional_call(layer, state, row);
    };
    const Tensor each = vmap(grad(loss), {std::nullopt, 0})(layer->parameters(), x())[0];
    for (int64_t i = 0; i < 4; ++i)
      EXPECT_TRUE(
          close(bare(each)[i], derivative(bare(layer->loss(x()[i])), layer->parameters()[0])));
  }
}

TEST_F(Parameters, AHookSeesTheGradientOfAWrapperOfWrappers) {
  const Tensor s = scale.clone().requires_grad_();
  const Tensor w = scaled(codes, labelled(s));
  w.register_hook([](const Tensor& g) { return g * 2; });
  EXPECT_TRUE(close(derivative(bare(w.sum()), s), 2 * codes.sum(1, true)));
}

TEST_F(Parameters, PartsMayBeTracked) {
  const Tensor scales = at::stack({scale, 2 * scale, 3 * scale}).requires_grad_();
  const auto f = [&](const Tensor& s, const Tensor& row) { return scaled(codes, s).mv(row).sin(); };
  const Tensor rows = x().slice(0, 0, 3);
  const Tensor expected = (codes * scales).bmm(rows.unsqueeze(2)).squeeze(2).sin();
  EXPECT_TRUE(close(vmap(f)(scales, rows), expected));
  EXPECT_TRUE(close(derivative(vmap(f)(scales, rows), scales), derivative(expected, scales)));
}

}  // namespace
}  // namespace aleator::test
