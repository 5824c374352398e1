// Seeded random programs: replay against the function, the two back ends against each other, and
// the passes and the file against the program that they started from.
#include <random>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using Operation = std::function<Tensor(const Tensor& a, const Tensor& b, int64_t n)>;

#define OPERATION(expression)                                                                    \
  {#expression,                                                                                  \
   [](const Tensor& a, [[maybe_unused]] const Tensor& b, [[maybe_unused]] int64_t n) -> Tensor { \
     return expression;                                                                          \
   }}
const std::vector<std::pair<std::string, Operation>> kOperations = {
    OPERATION(a + b),
    OPERATION(a.sub(b, n)),
    OPERATION(a.mul(b)),
    OPERATION(a / (b.abs() + 1)),
    OPERATION(at::rsub(a, 1.5, n)),
    OPERATION(a.mul(n)),
    OPERATION(a.neg()),
    OPERATION(a.tanh().exp()),
    OPERATION(a.log()),
    OPERATION(a.sqrt()),
    OPERATION(a.sigmoid().log1p().expm1()),
    OPERATION(a.relu().square()),
    OPERATION(a.tanh().sin().cos().reciprocal()),
    OPERATION(a.abs().pow(0.5)),
    OPERATION(a.maximum(b)),
    OPERATION(a.minimum(b)),
    OPERATION(a.mul(0.37).floor()),
    OPERATION(a.gt(b + 0.001)),
    OPERATION(a.le(0.3)),
    OPERATION(a.eq(a)),
    OPERATION(a.ne(7.7)),
    OPERATION(a.lt(0.1).logical_xor(b.ge(0.2)).logical_not()),
    OPERATION(a.gt(0.1).logical_and(b.lt(0.4)).logical_or(a.gt(1.1))),
    OPERATION(at::where(a.gt(0.1), a, b)),
    OPERATION(a.gt(0.1).to(at::kDouble)),
    OPERATION(a.gt(0.1).sum(n)),
    OPERATION(a.matmul(b)),
    OPERATION(a.mm(b)),
    OPERATION(at::linear(a, b, b.sum(-1))),
    OPERATION(a.sum()),
    OPERATION(a.sum(n, true)),
    OPERATION(a.sum(at::IntArrayRef{0, -1})),
    OPERATION(a.mean(n)),
    OPERATION(a.t()),
    OPERATION(a.transpose(n, -1)),
    OPERATION(a.permute({2, 0, 1})),
    OPERATION(a.unsqueeze(n)),
    OPERATION(a.expand({2, 3, 3})),
    OPERATION(a.select(n, -1)),
    OPERATION(a.slice(n, -3, 9, 2)),
    OPERATION(a.reshape(-1)),
    OPERATION(a.view({-1, 3})),
    OPERATION(a.contiguous()),
    OPERATION(a.clone()),
    OPERATION(a.add_(b.clone())),
    OPERATION(a.mul_(0.5)),
    OPERATION(a.copy_(b.clone())),
    OPERATION(a.fill_(n)),
};
#undef OPERATION

struct Recipe {
  struct Line {
    size_t operation, a, b;
    int64_t n;
  };

  Tensors operator()(const Tensors& inputs) const {
    const Tensors all = values_from(inputs);
    return {all.back(), all[all.size() / 2], all[all.size() - 2]};
  }

  Tensors values_from(Tensors all) const {
    for (const Tensor& constant : constants) all.push_back(constant.clone());
    for (const auto& [operation, a, b, n] : lines)
      all.push_back(kOperations[operation].second(all[a], all[b], n));
    return all;
  }

  Tensors constants;
  std::vector<Line> lines;
};

Tensors random_inputs() { return {random({3, 3}), random({3}), random({2, 3, 3})}; }

Recipe random_recipe(uint64_t seed) {
  std::mt19937_64 bits(seed);
  at::manual_seed(seed);
  const Tensor constant = random({3, 1});
  Recipe recipe{{constant, constant.clone()}};
  Tensors all = recipe.values_from(random_inputs());
  while (recipe.lines.size() < 20) {
    Recipe::Line line{bits() % kOperations.size(), bits() % all.size(), bits() % all.size(),
                      static_cast<int64_t>(bits() % 4) - 2};
    if (!recipe.lines.empty() && bits() % 5 == 0) line = recipe.lines[bits() % recipe.lines.size()];
    // Arithmetic on bools and integers is partly float32, and a write to a repeated element has no
    // one meaning.
    const auto usable = [](const Tensor& t) { return t.scalar_type() == at::kDouble; };
    const bool writes = kOperations[line.operation].first.find("_(") != std::string::npos;
    if (!usable(all[line.a]) || !usable(all[line.b]) ||
        (writes && std::ranges::count(all[line.a].strides(), 0) > 0))
      continue;
    try {
      all.push_back(kOperations[line.operation].second(all[line.a], all[line.b], line.n));
      recipe.lines.push_back(line);
    } catch (const std::exception&) {
      continue;  // The shapes do not fit.
    }
  }
  return recipe;
}

bool same_bits(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    const auto bytes = [](const Tensor& t) {
      return t.clone(at::MemoryFormat::Contiguous).view(-1).view(at::kByte);
    };
    return x.sizes() == y.sizes() && x.dtype() == y.dtype() && at::equal(bytes(x), bytes(y));
  });
}

// The outputs, then the inputs as the run left them.
Tensors everything_from(const TensorFunction& function, const Tensors& inputs) {
  Tensors copies;
  for (const Tensor& input : inputs) copies.push_back(input.clone());
  Tensors all = function(copies);
  all.insert(all.end(), copies.begin(), copies.end());
  return all;
}

TEST(RandomPrograms, AgreeOnEveryPath) {
  const std::string path = ::testing::TempDir() + "/random.safetensors";
  std::set<size_t> used;
  size_t merged = 0;
  size_t removed = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Recipe recipe = random_recipe(seed);
    for (const Recipe::Line& line : recipe.lines) used.insert(line.operation);
    const Program program = capture(recipe, random_inputs());
    SCOPED_TRACE(c10::str("seed ", seed, "\n", program.listing()));
    const Tensors inputs = random_inputs();

    const Verdict verdict =
        verify(program, with_backend(Float64Backend(), program), inputs, {1e-9, 1e-7});
    ASSERT_TRUE(verdict) << verdict;
    program.simplified().save(path);
    const Tensors expected = everything_from(recipe, inputs);
    for (const Program& variant : {program, program.without_dead_code(),
                                   program.without_duplicates(), Program::load(path)}) {
      ASSERT_TRUE(same_bits(everything_from(variant, inputs), expected)) << variant.listing();
    }
    merged += program.operators().size() - program.without_duplicates().operators().size();
    removed += program.operators().size() - program.without_dead_code().operators().size();
  }
  EXPECT_EQ(used.size(), kOperations.size());
  EXPECT_GT(merged, 300);
  EXPECT_GT(removed, 300);
}

}  // namespace
}  // namespace aleator::test
