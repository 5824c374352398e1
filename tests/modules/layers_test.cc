// Each of libtorch's layers and losses under a plate, against a loop over the samples: values, and
// the gradients of inputs and parameters.
#include <torch/csrc/autograd/autograd.h>
#include <torch/nn.h>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

namespace nn = torch::nn;

// One sample's argument, made anew for each.
using Sampler = std::function<Tensor()>;

Sampler reals(const std::vector<int64_t>& sizes) {
  return [=] { return at::randn(sizes, at::kDouble); };
}
Sampler chances(const std::vector<int64_t>& sizes) {
  return [=] { return at::rand(sizes, at::kDouble); };
}
Sampler classes(int64_t count, const std::vector<int64_t>& sizes) {
  return [=] { return at::randint(count, sizes, at::kLong); };
}
Sampler signs(const std::vector<int64_t>& sizes) {
  return [=] { return at::randn(sizes, at::kDouble).sign(); };
}

Tensor first_of(const Tensor& t) { return t; }
template <class... Rest>
Tensor first_of(const std::tuple<Tensor, Rest...>& all) {
  return std::get<0>(all);
}

void compare_with_a_loop(nn::Module& module, const std::function<Tensor(const Tensors&)>& forward,
                         const std::vector<Sampler>& samplers) {
  SCOPED_TRACE(module.name());
  constexpr int64_t kSamples = 3;
  for (const Tensor& t : module.parameters()) t.set_data(t.to(at::kDouble));
  for (const Tensor& t : module.buffers())
    t.set_data(t.is_floating_point() ? t.to(at::kDouble) : t);
  Tensors all, leaves = module.parameters();
  for (const Sampler& sampler : samplers) {
    const Tensor& stacked = all.emplace_back(at::stack({sampler(), sampler(), sampler()}));
    // Signs are labels, by which some losses have no derivative.
    if (stacked.is_floating_point() && !stacked.abs().eq(1).all().item<bool>())
      leaves.push_back(stacked.requires_grad_());
  }
  // All the arguments on the plate, and then the first alone.
  for (const size_t plated : std::set<size_t>{1, all.size()}) {
    const auto arguments = [&](const std::function<Tensor(const Tensor&)>& sample) {
      Tensors each;
      for (const Tensor& t : all) each.push_back(each.size() < plated ? sample(t) : t[0]);
      return each;
    };
    Tensors results;
    for (int64_t i = 0; i < kSamples; ++i)
      results.push_back(forward(arguments([&](const Tensor& t) { return t[i]; })));
    const Tensor expected = at::stack(results);
    const Plate plate("samples", kSamples);
    Tensor actual;
    try {
      actual = unwrap(forward(arguments([&](const Tensor& t) { return wrap(t, plate); })), plate);
    } catch (const c10::Error& error) {
      FAIL() << error.msg();
    }
    EXPECT_TRUE(close(actual, expected, 1e-9));
    const Tensor weights = at::randn_like(expected);
    const auto gradients = [&](const Tensor& y) {
      return torch::autograd::grad({y}, leaves, {weights}, false, false, /*allow_unused=*/true);
    };
    const Tensors ours = gradients(actual), theirs = gradients(expected);
    for (size_t i = 0; i < leaves.size(); ++i) {
      const Tensor none = at::zeros_like(leaves[i]);
      EXPECT_TRUE(
          close(ours[i].defined() ? ours[i] : none, theirs[i].defined() ? theirs[i] : none, 1e-8))
          << i;
    }
  }
}

template <class Module, class... Samplers>
void check_layer(Module module, const Samplers&... samplers) {
  const auto forward = [&]<size_t... kPlaces>(const Tensors& t, std::index_sequence<kPlaces...>) {
    return first_of(module->forward(t[kPlaces]...));
  };
  compare_with_a_loop(
      *module, [&](const Tensors& t) { return forward(t, std::index_sequence_for<Samplers...>()); },
      {samplers...});
}

template <class... Modules>
void check_layers(const Sampler& input, const Modules&... modules) {
  (check_layer(modules, input), ...);
}

template <class Module>
Module evaluating(Module module) {
  module->eval();
  return module;
}

class Layers : public ::testing::Test {
 protected:
  Layers() { at::manual_seed(0); }
  const Sampler rows = reals({3, 4}), lines = reals({2, 4, 6}), images = reals({2, 4, 6, 6}),
                volumes = reals({2, 4, 4, 4, 4}), steps = reals({3, 2, 4});
};

TEST_F(Layers, Activations) {
  using namespace nn;
  check_layers(rows, ELU(), SELU(), Hardshrink(), Hardtanh(), LeakyReLU(), LogSigmoid(), Softmax(1),
               Softmin(1), LogSoftmax(1), PReLU(), ReLU(), ReLU6(), evaluating(RReLU()), CELU(),
               GLU(), GELU(), SiLU(), Mish(), Sigmoid(), Softplus(), Softshrink(), Softsign(),
               Tanh(), Tanhshrink(), Threshold(0.1, 2.0), Identity(), Flatten(),
               Unflatten(UnflattenOptions(1, {2, 2})));
  check_layers(images, Softmax2d(), evaluating(Dropout()), evaluating(Dropout2d()),
               evaluating(AlphaDropout()), evaluating(FeatureAlphaDropout()));
  check_layers(volumes, evaluating(Dropout3d()));
}

TEST_F(Layers, LinearAndSparse) {
  using namespace nn;
  for (const Sampler& input : {reals({4}), rows, steps}) check_layer(Linear(4, 2), input);
  check_layer(Bilinear(4, 4, 2), rows, rows);
  check_layer(CosineSimilarity(), rows, rows);
  check_layer(PairwiseDistance(), rows, rows);
  check_layers(classes(5, {2, 3}), Embedding(5, 2),
               Embedding(EmbeddingOptions(5, 2).padding_idx(1)), EmbeddingBag(5, 2),
               EmbeddingBag(EmbeddingBagOptions(5, 2).mode(torch::kMax)));
}

TEST_F(Layers, ConvolutionsAndShapes) {
  using namespace nn;
  check_layers(lines, Conv1d(4, 2, 3), ConvTranspose1d(4, 2, 3), ReflectionPad1d(1),
               ReplicationPad1d(1), ZeroPad1d(1), ConstantPad1d(ConstantPad1dOptions(1, 2.0)),
               Fold(FoldOptions({3, 4}, 2)),
               Upsample(UpsampleOptions()
                            .scale_factor(std::vector{2.0})
                            .mode(torch::kLinear)
                            .align_corners(false)));
  check_layers(images, Conv2d(4, 2, 3), ConvTranspose2d(4, 2, 3),
               Conv2d(Conv2dOptions(4, 2, 3).groups(2).padding(1).padding_mode(torch::kCircular)),
               Conv2d(Conv2dOptions(4, 2, 3).padding(torch::kSame)), ReflectionPad2d(1),
               ReplicationPad2d(1), ZeroPad2d(1), ConstantPad2d(ConstantPad2dOptions(1, 2.0)),
               Unfold(2), PixelShuffle(2), PixelUnshuffle(2),
               Upsample(UpsampleOptions().size(std::vector<int64_t>{7, 8})),
               Upsample(UpsampleOptions()
                            .size(std::vector<int64_t>{7, 8})
                            .mode(torch::kBicubic)
                            .align_corners(true)));
  check_layers(volumes, Conv3d(4, 2, 3), ConvTranspose3d(4, 2, 3), ReflectionPad3d(1),
               ReplicationPad3d(1), ZeroPad3d(1), ConstantPad3d(ConstantPad3dOptions(1, 2.0)));
}

TEST_F(Layers, Pooling) {
  using namespace nn;
  check_layers(lines, AvgPool1d(2), MaxPool1d(2), AdaptiveAvgPool1d(4), AdaptiveMaxPool1d(4),
               LPPool1d(2, 2));
  check_layers(images, AvgPool2d(2), MaxPool2d(2), AdaptiveAvgPool2d(4), AdaptiveMaxPool2d(4),
               LPPool2d(2, 2),
               FractionalMaxPool2d(FractionalMaxPool2dOptions(2).output_size(3)._random_samples(
                   chances({2, 4, 2})())));
  check_layers(volumes, AvgPool3d(2), MaxPool3d(2), AdaptiveAvgPool3d(3), AdaptiveMaxPool3d(3),
               LPPool3d(2, 2),
               FractionalMaxPool3d(FractionalMaxPool3dOptions(2).output_size(2)._random_samples(
                   chances({2, 4, 3})())));
  const auto unpool = [](auto pool, auto layer, const Sampler& input) {
    compare_with_a_loop(*layer,
                        [&](const Tensors& t) {
                          const auto [pooled, indices] = pool->forward_with_indices(t[0]);
                          return layer(pooled, indices);
                        },
                        {input});
  };
  unpool(MaxPool1d(2), MaxUnpool1d(2), lines);
  unpool(MaxPool2d(2), MaxUnpool2d(2), images);
  unpool(MaxPool3d(2), MaxUnpool3d(2), volumes);
}

TEST_F(Layers, Normalisation) {
  using namespace nn;
  check_layers(lines, BatchNorm1d(4), evaluating(BatchNorm1d(4)), InstanceNorm1d(4),
               LocalResponseNorm(2));
  check_layers(images, BatchNorm2d(4),
               InstanceNorm2d(InstanceNorm2dOptions(4).affine(true).track_running_stats(true)),
               GroupNorm(2, 4), LayerNorm(LayerNormOptions({6, 6})), LocalResponseNorm(2));
  check_layers(volumes, BatchNorm3d(4), InstanceNorm3d(4));
}

TEST_F(Layers, Recurrent) {
  using namespace nn;
  check_layers(steps, RNN(4, 3), GRU(GRUOptions(4, 3).bidirectional(true).batch_first(true)),
               LSTM(LSTMOptions(4, 3).num_layers(2)), LSTM(LSTMOptions(4, 3).proj_size(2)));
  check_layers(rows, RNNCell(4, 3), GRUCell(4, 3), LSTMCell(4, 3));
  check_layer(GRU(4, 3), steps, reals({1, 2, 3}));
  check_layer(GRUCell(4, 4), rows, rows);
}

TEST_F(Layers, Attention) {
  using namespace nn;
  const auto encoding = TransformerEncoderLayerOptions(4, 2).dim_feedforward(8).dropout(0);
  const auto decoding = TransformerDecoderLayerOptions(4, 2).dim_feedforward(8).dropout(0);
  check_layer(MultiheadAttention(4, 2), steps, steps, steps);
  check_layer(
      MultiheadAttention(MultiheadAttentionOptions(4, 2).add_bias_kv(true).add_zero_attn(true)),
      steps, steps, steps);
  check_layers(steps, TransformerEncoderLayer(encoding),
               TransformerEncoder(TransformerEncoderOptions(encoding, 2)));
  check_layer(TransformerEncoderLayer(encoding), steps, reals({3, 3}));
  for (const Sampler& memory : {steps, reals({5, 2, 4})}) {
    check_layer(TransformerDecoderLayer(decoding), steps, memory);
    check_layer(TransformerDecoder(TransformerDecoderOptions(decoding, 2)), steps, memory);
    check_layer(Transformer(TransformerOptions(4, 2, 1, 1).dim_feedforward(8).dropout(0)), memory,
                steps);
  }
}

TEST_F(Layers, Losses) {
  using namespace nn;
  const auto with = [&](const Sampler& target, const auto&... losses) {
    (check_layer(losses, rows, target), ...);
  };
  with(rows, L1Loss(), MSELoss(), SmoothL1Loss(), HuberLoss());
  with(chances({3, 4}), KLDivLoss(KLDivLossOptions().reduction(torch::kBatchMean)),
       BCEWithLogitsLoss(), PoissonNLLLoss(), MultiLabelSoftMarginLoss(), CrossEntropyLoss());
  with(signs({3, 4}), HingeEmbeddingLoss(), SoftMarginLoss());
  with(classes(4, {3}), NLLLoss(), CrossEntropyLoss(), MultiMarginLoss());
  with(classes(4, {3, 4}), MultiLabelMarginLoss());
  check_layer(BCELoss(), chances({3, 4}), chances({3, 4}));
  check_layer(CosineEmbeddingLoss(), rows, rows, signs({3}));
  check_layer(MarginRankingLoss(), rows, rows, signs({3, 4}));
  check_layer(TripletMarginLoss(), rows, rows, rows);
  check_layer(TripletMarginWithDistanceLoss(), rows, rows, rows);
  CTCLoss ctc;
  compare_with_a_loop(*ctc,
                      [&](const Tensors& t) {
                        return ctc(t[0].log_softmax(2), t[1] + 1, at::full({2}, 6),
                                   at::full({2}, 2));
                      },
                      {reals({6, 2, 4}), classes(3, {2, 2})});
  AdaptiveLogSoftmaxWithLoss adaptive(AdaptiveLogSoftmaxWithLossOptions(4, 6, {2, 4}).div_value(2));
  compare_with_a_loop(*adaptive, [&](const Tensors& t) { return adaptive->log_prob(t[0]); },
                      {rows});
}

// One computes in a plain tensor of its own, and the other picks rows by their labels.
TEST_F(Layers, TwoAreRefusedAndRunUnderDeterministic) {
  const Plate plate("samples", 2);
  nn::CrossMapLRN2d across(2);
  nn::AdaptiveLogSoftmaxWithLoss adaptive(
      nn::AdaptiveLogSoftmaxWithLossOptions(4, 6, {2, 4}).div_value(2));
  const Tensor x = at::randn({2, 1, 3, 4, 4}),
               labels = at::tensor({0, 1, 1, 5, 2, 3}).view({2, 3}).to(at::kLong);
  const auto loss = [&](const Tensor& t, const Tensor& y) {
    return adaptive(t[0].select(1, 0), y).output;
  };
  EXPECT_TRUE(fails([&] { across(wrap(x, plate)); }, {"samples"}));
  EXPECT_TRUE(fails([&] { loss(wrap(x, plate), wrap(labels, plate)); }, {"samples"}));
  // There the plate is a leading dimension.
  const auto both = [&](const Tensor& t, const Tensor& y) {
    return adaptive(across(t.flatten(0, 1)).select(2, 0).flatten(0, 1), y.flatten())
        .output.view({2, 3});
  };
  EXPECT_TRUE(close(unwrap(deterministic(both)(wrap(x, plate), wrap(labels, plate))),
                    at::stack({loss(across(x[0]), labels[0]), loss(across(x[1]), labels[1])}),
                    1e-6));
}

}  // namespace
}  // namespace aleator::test
