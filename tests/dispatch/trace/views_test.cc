#include <nlohmann/json.hpp>

#include "tests/support/checks.h"

namespace aleator::test {
namespace {

using ::testing::HasSubstr;

struct Model {
  Model() {
    const Tensor batch = random({4, 3});
    const Tensor weight = random({2, 3}).requires_grad_();
    trace.emplace();
    const Tensor x = independent(batch, 0, "data");
    Tensor logits;
    {
      const NamedScope scope("encoder");
      logits = at::linear(x, weight).softmax(-1, at::kDouble);
    }
    const NoValidation quiet;
    const Tensor z = graph.sample("z", Bernoulli::from_logits(logits), ScoreFunction(5));
    graph.add_cost("error", z.sum());
    graph.backward();
    trace->stop();
  }

  Graph graph;
  std::optional<Trace> trace;
};

TEST(TraceViews, Listing) {
  EXPECT_EQ(Model().trace->listing(), R"(given %0: float64[4, 3]
aleator::independent(%0, dim=0) -> %1: float64[3] {plates: data (4)}
encoder:
  given %2: float64[2, 3]
  aten::linear(%1, %2) -> %3: float64[2] {plates: data (4)}
  aten::softmax.int(%3, dim=-1, dtype=float64) -> %4: float64[2] {plates: data (4)}
draw aleator::sample(name="z", distribution="Bernoulli", parameters=[%4], estimator="ScoreFunction") -> %5: float64[2] {plates: data (4), z (5); tags: z}
aten::sum(%5) -> %6: float64[] {plates: data (4), z (5); tags: z}
cost aleator::add_cost(name="error", cost=%6) -> %7: float64[] {plates: data (4), z (5)}
aleator::backward([%7]) -> %8: float64[]
)");
}

TEST(TraceViews, TableAddsUpEachOperator) {
  const Tensor x = random({300, 300});
  const Trace trace;
  (void)x.t().t().matmul(x);
  const double time = std::chrono::duration<double, std::micro>(trace.calls[2].duration).count();
  std::istringstream table(trace.table());
  std::map<std::string, std::pair<int, double>> rows;
  std::string line;
  std::getline(table, line);
  EXPECT_THAT(line, ::testing::MatchesRegex(
                        "operator +calls +total us +mean us +flops +bytes +peak bytes"));
  for (std::string name; std::getline(table, line) && !line.empty();) {
    std::istringstream row(line);
    row >> name;
    row >> rows[name].first >> rows[name].second;
  }
  EXPECT_EQ(rows.size(), 2);
  EXPECT_EQ(rows["aten::t"].first, 2);
  EXPECT_NEAR(rows["aten::matmul"].second, time, 0.051);
}

TEST(TraceViews, ChromeEventsNest) {
  const Model model;
  const nlohmann::json events = nlohmann::json::parse(model.trace->chrome_json()).at("traceEvents");
  ASSERT_EQ(events.size(), model.trace->calls.size() + 1);
  std::map<std::string, nlohmann::json> by_name;
  for (const nlohmann::json& event : events) by_name[event.at("name")] = event;
  EXPECT_EQ(by_name.at("draw z").at("cat"), "draw");
  const auto end = [&](const char* name) {
    return by_name.at(name).at("ts").get<double>() + by_name.at(name).at("dur").get<double>();
  };
  EXPECT_EQ(by_name.at("encoder").at("ts"), by_name.at("aten::linear").at("ts"));
  EXPECT_NEAR(end("encoder"), end("aten::softmax"), 1e-6);
}

TEST(TraceViews, DotOfCalls) {
  const Tensor x = random({2});
  const Trace trace;
  {
    const NamedScope scope("write");
    x.select(0, 1).zero_();
  }
  (void)x.exp();
  EXPECT_EQ(trace.dot(), R"(digraph calls {
  graph [fontname=Helvetica, fontsize=11];
  node [shape=box, fontname=Helvetica, fontsize=10];
  subgraph cluster_0 {
  label="write"; labeljust=l; style=rounded; color="#888888";
  t0 [shape=plaintext, label="%0: float64[2]"];
  c0 [label="aten::select\n%1: float64[]"];
  c1 [label="aten::zero_\n%1: float64[]"];
  }
  c2 [label="aten::exp\n%2: float64[2]"];
  t0 -> c0;
  c0 -> c1;
  t0 -> c2;
  c1 -> c2 [style=dashed];
}
)");
}

TEST(GraphViews, PlateNotationAndCredit) {
  Graph graph;
  const Plate data("data", 4);
  const Tensor a = graph.sample("a", Normal(scalar(0), 1.0));
  const Tensor b =
      graph.sample("b", Bernoulli::from_logits(a + wrap(random({4}), data)), Enumerate());
  const Tensor c = graph.sample("b", Normal(b, 1.0), ScoreFunction(2));
  graph.sample("unused", Normal(scalar(0), 1.0));
  graph.add_cost("each", c);
  graph.add_cost("pooled", mean(mean(b, plates(b).back()), data));
  graph.add_cost("penalty", scalar(1));

  EXPECT_EQ(graph.credit_table(), R"(cost     draw    estimator      mixed plates
each     a       Pathwise
each     b[0]    Enumerate
each     b[1]    ScoreFunction
pooled   a       Pathwise
pooled   b[0]    Enumerate      data, b
penalty  (none)
(none)   unused  Pathwise
)");
  const std::string dot = graph.dot();
  EXPECT_THAT(dot, HasSubstr("  d0 -> d1;\n  d1 -> d2;\n  d2 -> c0;\n  d1 -> c1;\n}"));
  EXPECT_THAT(dot, ::testing::ContainsRegex(
                       "label=\"data \\(4\\)\".*label=\"b \\(2\\)\".*d1 .*cluster_2.*d2 .*c0 "));
  EXPECT_THAT(dot, HasSubstr(R"(d1 [label="b[0] ~ Bernoulli\nEnumerate")"));
}

TEST(TraceViews, NamesStayText) {
  const std::string name = "a\"b\\N\n</script>&lt; 图 \x01";
  Graph graph;
  Trace trace;
  {
    const NamedScope scope(name);
    graph.add_cost(name, graph.sample(name + "\xff\xc0\xaf", Normal(0.0, 1.0), Pathwise(2)));
  }
  trace.stop();
  const nlohmann::json events = nlohmann::json::parse(trace.chrome_json()).at("traceEvents");
  EXPECT_EQ(events.front().at("name"), name);
  EXPECT_EQ(events.back().at("name"), "cost " + name);
  EXPECT_THAT(events[events.size() - 2].at("name"), ::testing::EndsWith(R"(\xff\xc0\xaf)"));
  EXPECT_THAT(trace.chrome_json(), ::testing::Not(HasSubstr("<")));
  for (const std::string& dot : {trace.dot(), graph.dot()}) {
    EXPECT_THAT(dot, HasSubstr(R"(a\"b\\N\\n</script>&amp;lt; 图 \\u0001)"));
  }
  EXPECT_EQ(std::ranges::count(trace.listing(), '\n'), trace.calls.size() + 1);
  EXPECT_EQ(std::ranges::count(graph.credit_table(), '\n'), 2);
}

}  // namespace
}  // namespace aleator::test
