#include "tests/support/checks.h"

namespace aleator::test {
namespace {

// A producer that knows nothing of torch.
struct Producer {
  Dlpack offer(std::vector<int64_t> sizes, std::vector<int64_t> steps, uint64_t first = 0,
               DLDataType dtype = {kDLFloat, 64, 1}) {
    shape = std::move(sizes);
    strides = std::move(steps);
    managed.dl_tensor = {data,
                         {kDLCPU, 0},
                         static_cast<int32_t>(shape.size()),
                         dtype,
                         shape.data(),
                         strides.empty() ? nullptr : strides.data(),
                         first * sizeof(double)};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) {
      ++static_cast<Producer*>(self->manager_ctx)->deleted;
    };
    return Dlpack(&managed);
  }

  std::array<double, 6> memory = {0, 1, 2, 3, 4, 5};
  void* data = memory.data();
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  DLManagedTensor managed{};
  int deleted = 0;
};

TEST(Dlpack, KeepsValuesAndRanksWithoutCopying) {
  Producer p;
  EXPECT_TRUE(close(from_dlpack(p.offer({2, 3}, {})), values({0, 1, 2, 3, 4, 5}).view({2, 3})));
  EXPECT_TRUE(close(from_dlpack(p.offer({3, 2}, {1, 3})), values({0, 3, 1, 4, 2, 5}).view({3, 2})));
  EXPECT_TRUE(close(from_dlpack(p.offer({3}, {2}, 1)), values({1, 3, 5})));
  EXPECT_TRUE(close(from_dlpack(p.offer({}, {}, 4)), scalar(4)));
  EXPECT_EQ(from_dlpack(p.offer({2}, {2}, 1)).data_ptr(), &p.memory[1]);
  std::array<uint8_t, 2> truths = {1, 0};
  p.data = truths.data();
  EXPECT_TRUE(close(from_dlpack(p.offer({2}, {}, 0, {kDLBool, 8, 1})), values({1, 0}).gt(0)));

  const Tensor base = random({4, 6});
  for (const Tensor& t :
       {base, base.t(), base.slice(1, 1, 6, 2), base[2][3], base.gt(0), base.slice(0, 0, 0)}) {
    const Tensor back = from_dlpack(to_dlpack(t));
    EXPECT_TRUE(close(back, t));
    EXPECT_TRUE(t.numel() == 0 || back.data_ptr() == t.data_ptr());
  }
  const Tensor conjugate = at::complex(base, base).conj();
  EXPECT_TRUE(at::equal(from_dlpack(to_dlpack(conjugate)), conjugate));
}

TEST(Dlpack, NegativeStridesAreRight) {
  Producer p;
  EXPECT_TRUE(close(from_dlpack(p.offer({3}, {-2}, 5)), values({5, 3, 1})));
  EXPECT_TRUE(
      close(from_dlpack(p.offer({2, 3}, {3, -1}, 2)), values({2, 1, 0, 5, 4, 3}).view({2, 3})));
  EXPECT_TRUE(close(from_dlpack(p.offer({1, 2}, {-3, 1})), values({0, 1}).view({1, 2})));
  EXPECT_EQ(p.deleted, 3);
}

TEST(Dlpack, TheDeleterIsCalledExactlyOnce) {
  Producer p;
  Tensor view = from_dlpack(p.offer({6}, {})).slice(0, 1);
  EXPECT_EQ(p.deleted, 0);
  view.reset();
  EXPECT_EQ(p.deleted, 1);
  EXPECT_TRUE(fails([&] { from_dlpack(p.offer({-1}, {})); }, {"from_dlpack", "shape"}));
  EXPECT_TRUE(fails([&] { from_dlpack(p.offer({INT64_MAX, 4}, {})); }, {"from_dlpack", "shape"}));
  EXPECT_THROW(from_dlpack(p.offer({1}, {}, 0, {kDLFloat, 64, 4})), c10::Error);
  p.data = nullptr;
  EXPECT_TRUE(fails([&] { from_dlpack(p.offer({1}, {})); }, {"no memory"}));
  EXPECT_THAT(from_dlpack(p.offer({0, 3}, {})).sizes().vec(), ElementsAre(0, 3));
  EXPECT_EQ(p.deleted, 6);
  EXPECT_TRUE(fails([] { to_dlpack(tag(scalar(1), "x")); }, {"to_dlpack", "unwrap"}));
}

// Running sums along the last dimension, times a parameter, on raw memory.
class RunningSums : public ForeignModule {
 public:
  explicit RunningSums(Batching batching = Batching::kLoop) : ForeignModule("sums", batching) {
    register_parameter("layer.scale", scale.offer({}, {}, 2));
  }
  // Before the producer that it points into goes.
  ~RunningSums() override { const_cast<Tensor&>(named_parameters()[0].second).reset(); }

  Producer scale;
  int calls = 0;
  const void* seen = nullptr;
  const void* made = nullptr;

 private:
  std::vector<Dlpack> forward(std::vector<Dlpack> inputs) override {
    ++calls;
    const DLTensor& in = inputs[0]->dl_tensor;
    const auto* x =
        reinterpret_cast<const double*>(static_cast<const char*>(in.data) + in.byte_offset);
    const Tensor out = at::empty(at::IntArrayRef(in.shape, in.ndim), at::kDouble);
    auto* y = out.data_ptr<double>();
    for (int64_t i = 0; i < out.numel(); ++i) {
      y[i] = scale.memory[2] * x[i] + (i % in.shape[in.ndim - 1] > 0 ? y[i - 1] : 0);
    }
    seen = x;
    made = y;
    std::vector<Dlpack> results;
    results.push_back(to_dlpack(out));
    results.push_back(std::move(inputs[0]));
    return results;
  }
};

TEST(ForeignModule, CarriesPlatesAndTagsUnderEveryBatching) {
  const std::vector<Plate> both = {Plate("a", 2), Plate("b", 3)};
  const Tensor all = random({2, 3, 5, 4}).transpose(2, 3);
  for (const Batching batching : {Batching::kLoop, Batching::kStack, Batching::kFold}) {
    RunningSums module(batching);
    const Tensor y = module({tag(wrap(all, both), "x")})[0];
    EXPECT_TRUE(close(unwrap(y, both), all.cumsum(-1) * 2));
    EXPECT_THAT(tags(y), ElementsAre("x"));
    EXPECT_EQ(module.calls, batching == Batching::kLoop ? 6 : 1);
    EXPECT_TRUE(close(module({all})[0], all.cumsum(-1) * 2));
  }
  EXPECT_TRUE(fails([] { RunningSums{Batching::kFold}({scalar(1)}); }, {"sums", "fold"}));
}

TEST(ForeignModule, SharesMemoryExceptWhereAWriteWouldReachAnInput) {
  RunningSums module(Batching::kStack);
  const Tensor x = random({3, 2});
  const Tensors results = module({wrap(x, Plate("n", 3))});
  EXPECT_EQ(module.seen, x.data_ptr());
  EXPECT_EQ(module.made, unwrap(results[0]).data_ptr());
  EXPECT_NE(unwrap(results[1]).data_ptr(), x.data_ptr());

  const auto& [name, scale] = module.named_parameters()[0];
  EXPECT_EQ(name, "layer.scale");
  scale.fill_(10);
  EXPECT_TRUE(close(module({values({1, 2})})[0], values({10, 30})));
}

TEST(ForeignModule, TheScoreFunctionPassesAndAPathwiseGradientThrows) {
  RunningSums module(Batching::kStack);
  const Tensor p = leaf(0.3);
  // The cost is 2 (2 z0 + z1), whose mean is 6 p.
  const auto cost_of = [&](const Tensor& z) { return module({z})[0].sum(); };
  Graph exact;
  exact.add_cost("c",
                 cost_of(exact.sample("z", Bernoulli::from_probs(p.expand({2})), Enumerate())));
  EXPECT_TRUE(close(derivative(exact.surrogate(), p), scalar(6)));

  at::manual_seed(0);
  const Tensor each = at::full({20'000}, 0.3, at::kDouble).requires_grad_();
  Graph graph;
  const Bernoulli q = Bernoulli::from_probs(independent(each, 0, "trial").expand({2}));
  graph.add_cost("c", cost_of(graph.sample("z", q, ScoreFunction(2))));
  EXPECT_TRUE(has_mean(derivative(graph.surrogate(), each) * 20'000, 6));

  Graph pathwise;
  pathwise.add_cost("c",
                    cost_of(pathwise.sample("z", Normal(p.expand({2}), 1.0), Pathwise(2))) + p);
  EXPECT_TRUE(fails([&] { pathwise.backward(); }, {"sums", "pathwise", "ScoreFunction"}));
  EXPECT_TRUE(fails([&] { derivative(module({p.view(1)})[0].mul_(2), p); }, {"pathwise"}));
  EXPECT_TRUE(close(derivative(module({p.detach().view(1)})[0] * p, p), scalar(0.6)));
  const Tensor scale = module.named_parameters()[0].second.requires_grad_();
  EXPECT_TRUE(fails([&] { module({values({1})})[0].sum().backward(); }, {"pathwise"}));
}

}  // namespace
}  // namespace aleator::test
