#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using ::testing::HasSubstr;

Tensor bytes(at::ArrayRef<uint8_t> numbers) { return at::tensor(numbers); }

Tensor fits(at::IntArrayRef shape, int64_t bits) {
  return at::randint(1 << bits, shape, at::kByte);
}

::testing::AssertionResult holds(const Tensor& packed, const Tensor& expected) {
  if (!packed_bits(packed)) return ::testing::AssertionFailure() << "it is not packed";
  return close(unpack(packed), expected, 0);
}

// One bit at a time.
Tensor spelled_out(const Tensor& values, int64_t bits) {
  Tensor stream =
      values.reshape({-1, 1}).bitwise_right_shift(at::arange(bits)).bitwise_and(1).flatten();
  stream = at::constant_pad_nd(stream, {0, -stream.numel() & 7});
  return stream.view({-1, 8}).bitwise_left_shift(at::arange(8)).sum(1).to(at::kByte);
}

TEST(Packed, RoundTripsInTheDocumentedOrder) {
  at::manual_seed(0);
  EXPECT_TRUE(packed_bytes(pack(bytes({1, 2, 3}), 4)).equal(bytes({0x21, 0x03})));
  std::vector<std::vector<int64_t>> shapes = {{3, 5}, {2, 8}, {}, {0, 3}, {600'001}};
  for (int64_t size = 1; size < 130; ++size) shapes.push_back({size});
  for (int64_t bits = 1; bits <= 7; ++bits) {
    for (const auto& shape : shapes) {
      const Tensor values = fits(shape, bits);
      const Tensor packed = pack(values, bits);
      ASSERT_TRUE(holds(packed, values)) << bits << at::IntArrayRef(shape);
      ASSERT_TRUE(packed_bytes(packed).equal(spelled_out(values, bits)));
      ASSERT_EQ(packed_bytes(packed).storage().nbytes(), (values.numel() * bits + 7) / 8);
      ASSERT_EQ(packed.sizes(), values.sizes());
      ASSERT_EQ(packed.scalar_type(), at::kByte);
    }
  }
}

TEST(Packed, SharesExistingBytesAndIgnoresTheirPadding) {
  const Tensor data = bytes({0x21, 0xf3});
  const Tensor packed = from_packed_bytes(data, {3}, 4);
  EXPECT_EQ(packed.sum().item<int64_t>(), 6);
  packed.fill_(5);
  EXPECT_TRUE(data.equal(bytes({0x55, 0xf5})));
  EXPECT_TRUE(fails([&] { from_packed_bytes(data, {5}, 4); }, {"from_packed_bytes", "3 bytes"}));
  EXPECT_TRUE(fails([&] { from_packed_bytes(data.to(at::kInt), {3}, 4); }, {"uint8"}));
  EXPECT_TRUE(fails([&] { packed.as_strided({9}, {1}); }, {}));
  data.storage().set_nbytes(0);
  EXPECT_TRUE(fails([&] { unpack(packed); }, {"shrunk"}));
}

TEST(Packed, ViewsShareTheBytes) {
  const Tensor zeros = packed_zeros({6}, 4);
  zeros.slice(0, 1, 4).copy_(at::tensor({7, 8, 9}));
  EXPECT_TRUE(holds(zeros, bytes({0, 7, 8, 9, 0, 0})));
  const Tensor rows = pack(at::arange(1, 7).view({2, 3}), 4);
  EXPECT_TRUE(holds(rows.t(), bytes({1, 4, 2, 5, 3, 6}).view({3, 2})));
  EXPECT_TRUE(packed_bytes(rows.t()).is_alias_of(packed_bytes(rows)));
  rows.t_();
  EXPECT_TRUE(holds(rows.reshape(6), bytes({1, 4, 2, 5, 3, 6})));
}

TEST(Packed, UndeclaredViewsAndOverlappingWritesActAsInTorch) {
  const Tensor index = at::tensor({1L});
  const std::vector<std::function<void(const Tensor&)>> writes = {
      [](const Tensor& x) { at::atleast_3d(x.slice(1, 1, 5, 2)).fill_(3); },
      [](const Tensor& x) { at::atleast_1d(x[2][1]).fill_(3); },
      [](const Tensor& x) { at::einsum("ii->i", {x.slice(1, 1, 5)}).fill_(3); },
      [](const Tensor& x) { at::broadcast_tensors({x.select(1, 2), x.t()})[0][0].fill_(3); },
      [](const Tensor& x) { at::meshgrid({x[0], x.select(1, 1)}, "ij")[1][0].fill_(3); },
      [](const Tensor& x) { x.t().unsafe_chunk(2)[1].fill_(3); },
      [](const Tensor& x) {
        x.select(1, 1).to(at::kByte, false, false, at::MemoryFormat::Preserve).fill_(3);
      },
      [&](const Tensor& x) { x.unfold(1, 3, 1).index_fill_(1, index, 3); },
      [](const Tensor& x) { at::_foreach_add_({x, x[1], x.select(1, 2)}, 1); },
  };
  for (size_t i = 0; i < writes.size(); ++i) {
    const Tensor values = fits({4, 6}, 1);
    const Tensor packed = pack(values, 3);
    writes[i](values);
    writes[i](packed);
    EXPECT_TRUE(holds(packed, values)) << i;
  }
  const Tensor packed = packed_ones({4}, 1);
  EXPECT_TRUE(fails([&] { packed.view(at::kBool); }, {"another type", "to(dtype)"}));
  EXPECT_TRUE(fails([&] { bytes({1}).set_(packed); }, {"set_", "copy_"}));
}

TEST(Packed, StaysPackedWhenATaggedValueIsWrittenThroughAView) {
  const Tensor tagged = tag(packed_zeros({4}, 2), "a");
  const Tensor view = tagged.slice(0, 1, 3);
  view.copy_(tag(bytes({2, 3}), "b"));
  EXPECT_TRUE(holds(unwrap(tagged), bytes({0, 2, 3, 0})));
  EXPECT_TRUE(fails([&] { view.copy_(tag(bytes({4, 0}), "c")); }, {"does not fit"}));
}

TEST(Packed, Factories) {
  for (int64_t bits = 1; bits <= 7; ++bits) {
    const int64_t most = (1 << bits) - 1;
    const Tensor full = packed_full({3, 7}, most, bits);
    EXPECT_TRUE(packed_bytes(full).equal(spelled_out(at::full(21, most), bits)));
    EXPECT_TRUE(holds(packed_ones({}, bits), at::ones({}, at::kByte)));
    EXPECT_TRUE(holds(at::zeros_like(full), at::zeros({3, 7}, at::kByte)));
    EXPECT_TRUE(holds(at::full_like(full, most), unpack(full)));
    EXPECT_EQ(packed_bits(at::empty_like(full)), bits);
    EXPECT_EQ(packed_bits(at::ones_like(full, at::kFloat)), std::nullopt);
    at::manual_seed(0);
    for (const Tensor& drawn :
         {packed_random({20'001}, bits), packed_zeros({20'001}, bits).random_()}) {
      EXPECT_TRUE(has_mean(drawn.to(at::kDouble), most / 2.0));
      EXPECT_TRUE(has_variance(drawn.to(at::kDouble), (most * (most + 2)) / 12.0));
    }
  }
  EXPECT_TRUE(fails([] { packed_zeros({2}, 8); }, {"bits", "1 to 7"}));
  EXPECT_TRUE(fails([] { packed_zeros({-1}, 1); }, {"negative"}));
  EXPECT_TRUE(fails([] { packed_zeros({1L << 40, 1L << 40}, 1); }, {"too many"}));
}

TEST(Packed, AValueThatDoesNotFitWritesNothing) {
  const Tensor before = fits({40, 40}, 3).clamp_min(1);
  const Tensor packed = pack(before, 3);
  const Tensor index = at::tensor({0L, 1L});
  Tensor out = packed;
  const std::vector<std::function<void()>> writes = {
      [&] { packed.fill_(8); },
      [&] { packed.fill_(-250); },
      [&] { packed.fill_(1.5); },
      [&] { packed.add_(1); },
      [&] { packed[0].slice(0, 0, 2).copy_(at::tensor({0, 256})); },
      [&] { packed.copy_(scalar(std::nan(""))); },
      [&] { packed.masked_fill_(before > 0, -256); },
      [&] { packed.index_put_({index, index}, bytes({0, 8})); },
      [&] { at::_foreach_add_({packed_zeros({1}, 7), packed}, 7); },
      [&] { at::_foreach_copy_({packed}, {at::full({40, 40}, 257)}); },
      [&] { at::cat_outf({at::full({40, 40}, 257)}, 0, out); },
      [&] { at::full_out(out, {40, 40}, -255); },
      [&] { at::full_like(packed, 9); },
      [&] { pack(packed, 2); },
      [&] {
        pack(at::cat({at::zeros(700'000, at::kByte), bytes({2}), at::zeros(99, at::kByte)}), 1);
      },
  };
  for (size_t i = 0; i < writes.size(); ++i) {
    EXPECT_TRUE(fails(writes[i], {i == 6 ? "" : "does not fit in"})) << i;
    EXPECT_TRUE(holds(packed, before)) << i;
  }
  EXPECT_TRUE(fails([&] { packed[0].expand({2, 40}).add_(0); }, {"single memory location"}));
  EXPECT_TRUE(fails([&] { packed.resize_(3); }, {"resize_", "new one"}));
}

TEST(Packed, OtherOperatorsGivePlainTensors) {
  const Tensor values = fits({3, 4}, 5);
  const Tensor packed = pack(values, 5);
  const Tensor weights = random({4}).requires_grad_();
  const Tensor product = packed * weights;
  EXPECT_EQ(Wrapper::of(product), nullptr);
  EXPECT_TRUE(close(derivative(product, weights), values.sum(0).to(at::kDouble)));
  EXPECT_TRUE(close(packed + 200, values + 200));
  EXPECT_TRUE(close(at::cat({packed, values}), at::cat({values, values})));
  EXPECT_TRUE(holds(at::cat({pack(values > 9, 1), packed}), at::cat({values > 9, values})));
  EXPECT_TRUE(packed.to(at::kByte).is_same(packed));
  Tensor out = packed_zeros({3, 4}, 5);
  EXPECT_TRUE(at::bitwise_xor_out(out, packed, 1).is_same(out));
  EXPECT_TRUE(holds(out, values.bitwise_xor(1)));
  EXPECT_TRUE(fails([&] { unpack(values); }, {"unpack", "not packed"}));
}

TEST(Packed, WithPlatesTagsAndTraces) {
  Graph graph;
  const Tensor theta = leaf(0);
  const Tensor z = graph.sample("z", Bernoulli::from_logits(theta.expand({5})), Enumerate());
  const LoopLog no_loops({.forbid = true});
  Trace trace;
  const Tensor packed = pack(z, 1);
  trace.stop();
  EXPECT_THAT(trace.listing(), HasSubstr("aleator::pack"));
  EXPECT_THAT(trace.listing(), HasSubstr("bits: 1"));
  EXPECT_EQ(packed_bytes(unwrap(packed)).numel(), 32 * 5 / 8);
  EXPECT_TRUE(fails([&] { packed_bytes(packed); }, {"packed_bytes", "unwrap"}));
  EXPECT_THAT(tags(packed), ElementsAre("z"));
  EXPECT_TRUE(holds(unwrap(packed.slice(0, 1)), unwrap(z).slice(1, 1).to(at::kByte)));
  EXPECT_TRUE(fails([&] { packed_zeros({5}, 1).copy_(z); }, {"tracked value"}));
  packed.slice(0, 0, 2).fill_(1);
  graph.add_cost("cost", unpack(packed).sum());
  EXPECT_TRUE(close(graph.backward(), scalar(2 + 1.5)));
  EXPECT_TRUE(close(theta.grad(), scalar(3 * 0.25)));
  EXPECT_THAT(to_string(tag(pack(bytes({3, 9}), 4), "x")),
              ::testing::ContainsRegex("3\n +9\n.*\n\\[ packed; bits: 4 \\]\n.*tags: \\[x\\]"));
}

TEST(Packed, Files) {
  const std::string path = ::testing::TempDir() + "packed.safetensors";
  for (const Tensor& values : {fits({5, 7}, 3), fits({1, 0}, 3)}) {
    save_packed(pack(values, 3).t().slice(1, 1), path);
    EXPECT_TRUE(holds(load_packed(path), values.t().slice(1, 1)));
  }
  const std::string samples = "tests/wrapper/packed/";
  EXPECT_TRUE(holds(load_packed(samples + "packed_v1.safetensors"),
                    bytes({1, 2, 3, 4, 5, 6}).view({2, 3})));
  EXPECT_TRUE(fails([&] { load_packed(samples + "claims_50.safetensors"); },
                    {"corrupt", "[50]", "3 bytes"}));
  EXPECT_TRUE(fails([&] { load_packed(path, 10); }, {"max_bytes"}));
  EXPECT_TRUE(fails([&] { save_packed(tag(packed_zeros({1}, 1), "x"), path); }, {"unwrap"}));
}

}  // namespace
}  // namespace aleator::test
