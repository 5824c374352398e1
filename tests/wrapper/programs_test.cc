// Both laws, on programs of several operators.
#include "tests/support/program.h"

namespace aleator::test {
namespace {

bool violates(const Program& program) { return !check_laws(program).violation.empty(); }

TEST(Programs, RandomOnesKeepBothLaws) {
  // --gtest_random_seed=N runs other programs.
  constexpr uint64_t kPrograms = 500;
  const uint64_t first = GTEST_FLAG_GET(random_seed) * kPrograms;
  uint64_t ran = 0;
  for (uint64_t seed = first; seed < first + kPrograms; ++seed) {
    const Program program = random_program(seed);
    const Verdict verdict = check_laws(program);
    ran += verdict.ran ? 1 : 0;
    if (verdict.violation.empty()) continue;
    const Program minimal = shrink(program, violates);
    FAIL() << "seed " << seed << "\n" << minimal << check_laws(minimal).violation;
  }
  EXPECT_GT(ran, kPrograms / 2);
}

// So that no operator, and no pair of a view and a write, rests on the luck of the draw.
TEST(Programs, EveryOperatorThenEveryWriteKeepsBothLaws) {
  for (const std::string& name : operator_names()) {
    for (const char* write : {"masked_fill_", "copy_"}) {
      for (const int64_t n : {0, -1}) {
        const Program program{{{{3, 3}, 3}, {{3, 3}, 2}, {{}, 1}},
                              {{name, 0, 1, n}, {write, 3, 2, 5}}};
        const Verdict verdict = check_laws(program);
        EXPECT_TRUE(verdict.ran) << program;
        EXPECT_EQ(verdict.violation, "") << program;
      }
    }
  }
}

// Spoils `cumsum` on tracked tensors.
struct Saboteur : Mode {
  explicit Saboteur(bool drop_tags) : drop_tags(drop_tags) {}
  Values handle(const Call& call) override {
    Values results = call.run();
    if (call.name() != "aten::cumsum" || tags(results[0].toTensor()).empty()) return results;
    const Tensor right = results[0].toTensor();
    return {drop_tags ? wrap(unwrap(right), plates(right)) : right + 1};
  }
  bool drop_tags;
};

TEST(Programs, APlantedFaultIsCaughtAndShrunk) {
  const Program program{{{{3}, 1}, {{3}, 2}},
                        {{"add", 0, 1}, {"slice", 2}, {"cumsum", 3}, {"mul", 4, 4}}};
  ASSERT_FALSE(violates(program));
  for (const bool drop_tags : {false, true}) {
    Saboteur saboteur(drop_tags);
    const ModeScope scope(saboteur);
    const Program minimal = shrink(program, violates);
    ASSERT_EQ(minimal.steps.size(), 1);
    EXPECT_EQ(minimal.steps[0].op, "cumsum");
    EXPECT_THAT(check_laws(minimal).violation, ::testing::HasSubstr(drop_tags ? "its tag" : "got"));
  }
}

}  // namespace
}  // namespace aleator::test
