// The trie of Note [Source sets], against std::set.
#include "aleator/wrapper/tracked/interface/source_set.h"

#include <random>
#include <set>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using internal::SourceSet;

struct TestFamily : internal::SourceFamily {
  using SourceFamily::forget_results;
};

std::multiset<std::string> members(const SourceSet& set) {
  std::multiset<std::string> labels;
  internal::for_each_source(set, [&](const auto& source) { labels.insert(source.label); });
  return labels;
}

TEST(SourceSets, UniteAndSubtractAsSetsDo) {
  std::mt19937_64 engine(0);  // NOLINT(bugprone-random-generator-seed)
  const std::array owners = {std::make_shared<TestFamily>(), std::make_shared<TestFamily>()};
  std::vector<std::pair<SourceSet, std::set<std::string>>> known;
  for (size_t i = 0; i < 90; ++i) {
    const std::string label = std::to_string(i);
    known.push_back(
        {internal::make_source(label, i % 3 < 2 ? owners.at(i % 3) : nullptr, i), {label}});
  }
  for (int step = 0; step < 3000; ++step) {
    const auto [a, a_labels] = known[engine() % known.size()];
    const auto [b, b_labels] = known[engine() % known.size()];
    const bool unites = engine() % 4 > 0;
    std::set<std::string> expected = a_labels;
    for (const std::string& label : b_labels) {
      if (unites) expected.insert(label);
      if (!unites) expected.erase(label);
    }
    const SourceSet result = unites ? internal::unite(a, b) : internal::subtract(a, b);
    ASSERT_EQ(members(result), std::multiset(expected.begin(), expected.end())) << step;
    known.emplace_back(result, expected);
  }
  for (const auto& owner : owners) owner->forget_results();
}

TEST(SourceSets, ASubsetAddsNoNode) {
  SourceSet all;
  SourceSet even;
  for (int i = 0; i < 100; ++i) {
    const SourceSet source = internal::make_source("tag");
    all = internal::unite(all, source);
    if (i % 2 == 0) even = internal::unite(even, source);
  }
  EXPECT_EQ(internal::unite(all, even), all);
}

}  // namespace
}  // namespace aleator::test
