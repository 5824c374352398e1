// Runs the example programs as a user would.
#include <png.h>

#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "examples/vae/idx.h"
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

const std::string kDigits = "examples/vae/digits.idx.gz";

std::string contents(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::string scratch(const std::string& name) { return ::testing::TempDir() + name; }

std::string file_of(const std::string& bytes) {
  std::ofstream(scratch("data"), std::ios::binary) << bytes;
  return scratch("data");
}

std::string header(std::initializer_list<uint32_t> words) {
  std::string bytes;
  for (const uint32_t word : words) {
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(word >> shift);
  }
  return bytes;
}

struct Outcome {
  int status;
  std::string output;
};

Outcome run(const std::string& command) {
  const int status = std::system((command + " >'" + scratch("log") + "' 2>&1").c_str());
  const std::string output = contents(scratch("log"));
  EXPECT_THAT(output, ::testing::Not(HasSubstr("Warning: "))) << command;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

Outcome demo(const std::string& flags) {
  return run("examples/vae/train --output '" + scratch("out put") + "' " + flags);
}

TEST(Examples, VTraceHasTheGradientOfItsFormula) {
  const Outcome outcome = run("examples/v_trace");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr("largest difference from the formula"));
}

TEST(Examples, Units) {
  EXPECT_EQ(run("examples/units").output, "18 m^2\ncannot add m^2 and m^1\n");
}

// The number after `label`.
double figure(const std::string& text, const std::string& label) {
  const size_t place = text.rfind(label);
  return place == std::string::npos ? std::nan("")
                                    : std::strtod(text.c_str() + place + label.size(), nullptr);
}

TEST(Examples, FourBitsTrainsCompiledAndLoadsAsItWasSaved) {
  const Outcome outcome = run("examples/four_bits '" + scratch("four bits.pt") + "'");
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  const auto after = [&](const std::string& label) { return figure(outcome.output, label + ": "); };
  EXPECT_LT(after("loss at step 300"), after("loss at step 0") / 5);
  EXPECT_THAT(outcome.output, HasSubstr("compiled: yes"));
  EXPECT_GT(after("held-out accuracy"), 0.85);
  EXPECT_EQ(after("after loading"), after("held-out accuracy"));
  EXPECT_EQ(after("bytes for 640 weights"), 320);
}

// The example is optimised, so its call of sqrt is inlined from one of torch's headers.
TEST(Examples, FindAFaultNamesItsOwnLine) {
  const std::string source = contents("examples/find_a_fault.cc");
  const auto line = 1 + std::ranges::count(source.substr(0, source.find(".sqrt()")), '\n');
  const std::string output = run("examples/find_a_fault").output;
  EXPECT_THAT(output,
              HasSubstr("gradients [8, 16, 4], Jacobians [8, 2, 4]\n2 products, hidden [8, 16]"));
  EXPECT_THAT(output, HasSubstr("aten::mm differentiates aten::addmm in 2"));
  EXPECT_THAT(output, HasSubstr("the gradient of aten::sqrt is infinite at data[3]"));
  EXPECT_THAT(output, HasSubstr("examples/find_a_fault.cc:" + std::to_string(line) + "\n"));
}

TEST(Examples, ThreeCoins) {
  const Outcome outcome = run("examples/three_coins '" + scratch("coins.svg") + "'");
  EXPECT_NEAR(figure(outcome.output, "leave-one-out, 2:") / 0.00038102, 1, 0.1);
  EXPECT_GT(figure(outcome.output, "unordered set, 7:"), 0);
  EXPECT_EQ(figure(outcome.output, "unordered set, 8:"), 0);
  EXPECT_THAT(contents(scratch("coins.svg")), HasSubstr(">unordered set</text>"));
}

TEST(Examples, PolicyGradient) {
  const std::string output = run("examples/policy_gradient").output;
  EXPECT_GT(figure(output, "episodes 1 to 100:"), 8) << output;
  // With the best policy it is 4 / 0.8, less than any episode but for the wind.
  EXPECT_LT(figure(output, "episodes 501 to 600:"), 6) << output;
}

TEST(Examples, CartPole) {
  const std::string output = run("examples/cartpole '" + scratch("curve.svg") + "'").output;
  EXPECT_LT(figure(output, "first 20 episodes:"), 50) << output;
  EXPECT_GT(figure(output, "last 20 episodes:"), 200) << output;
  EXPECT_THAT(contents(scratch("curve.svg")), HasSubstr(">PPO</text>"));
}

TEST(Examples, Queue) {
  const std::string output = run("examples/queue '" + scratch("queue.svg") + "'").output;
  const double best = figure(output, "cost of the best threshold:");
  EXPECT_GT(figure(output, "cost at first:"), 1.2 * best);
  EXPECT_LT(figure(output, "cost at last:"), 1.01 * best);
  EXPECT_THAT(contents(scratch("queue.svg")), HasSubstr(">best threshold</text>"));
}

// The maximum is from a grid over both rates, with a bootstrap filter in plain torch.
TEST(Examples, Outbreak) {
  const std::string output = run("examples/outbreak '" + scratch("outbreak.svg") + "'").output;
  EXPECT_NEAR(figure(output, "contacts a day:"), 1.92, 0.05);
  EXPECT_NEAR(figure(output, "days in bed:"), 1.94, 0.03);
  EXPECT_NEAR(figure(output, "log-likelihood:"), -57.17, 0.1);
  EXPECT_THAT(output, HasSubstr("#] 100/100"));
  EXPECT_THAT(contents(scratch("outbreak.svg")), HasSubstr(">in bed</text>"));
}

// Those that the National Bureau of Economic Research dates, to within three quarters.
TEST(Examples, Recessions) {
  const std::string output = run("examples/recessions '" + scratch("regimes.svg") + "'").output;
  EXPECT_THAT(output, HasSubstr("began in: 1960 1970 1974 1980 1981 1990 2001 2008\n"));
  EXPECT_THAT(contents(scratch("regimes.svg")), HasSubstr(">likeliest history</text>"));
}

TEST(Examples, ReplayBuffer) {
  const std::string output = run("examples/replay_buffer").output;
  EXPECT_THAT(output, HasSubstr("800000 draws in 100000 bytes"));
  // The standard errors are 0.026 and 0.0066.
  EXPECT_NEAR(figure(output, "new policy:"), 8.797, 5 * 0.026);
  EXPECT_NEAR(figure(output, "mean gradient:"), 0.2475, 5 * 0.0066);
}

TEST(Examples, Tutorial) { EXPECT_THAT(run("examples/tutorial").output, HasSubstr("learned")); }

TEST(Examples, Sequences) {
  EXPECT_THAT(run("examples/sequences").output, HasSubstr("likeliest: cab."));
}

TEST(Examples, OwnEstimator) {
  EXPECT_THAT(run("examples/own_estimator").output,
              ::testing::ContainsRegex("SelfCritic +unbiased"));
}

TEST(Examples, TheVaeLearnsWithEveryEstimator) {
  const std::string refusal = demo("--estimator none").output;
  const std::string list = refusal.substr(refusal.find("one of ") + 7);
  std::istringstream names(list.substr(0, list.find(';')));
  int count = 0;
  for (std::string name; std::getline(names >> std::ws, name, ','); ++count) {
    const Outcome outcome = demo("--epochs 2 --estimator " + name);
    // Before training, 64 log(1/2) = -44.
    EXPECT_GT(figure(outcome.output, "Held-out ELBO:"), -30) << outcome.output;
  }
  EXPECT_EQ(count, 23);
}

TEST(Examples, Trace) {
  const Outcome outcome = run("examples/trace '" + scratch("views") + "'");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("decoder:\n"));
  EXPECT_THAT(contents(scratch("views/model.dot")), HasSubstr("digit ~ OneHotCategorical"));
  EXPECT_THAT(contents(scratch("views/trace.json")), HasSubstr("draw style"));
}

TEST(Examples, Replay) {
  const Outcome outcome = run("examples/replay '" + scratch("program") + "'");
  EXPECT_THAT(outcome.output,
              HasSubstr("against the function: they agree\nagainst float64 loops: they agree\n"));
  EXPECT_THAT(outcome.output, HasSubstr("may have branched"));
}

TEST(Examples, Foreign) {
  EXPECT_THAT(run("examples/foreign").output, HasSubstr("best action: 3\n"));
}

TEST(Demo, BeatsIndependentPixelsWithEachEstimator) {
  for (const std::string flags : {"--epochs 15", "--epochs 25 --estimator moving_average",
                                  "--epochs 15 --estimator enumerate --latents 1"}) {
    const Outcome outcome = demo(flags);
    std::smatch figures;
    ASSERT_TRUE(std::regex_search(outcome.output, figures,
                                  std::regex(R"(ELBO: (\S+) nats an image \(.*: (\S+)\))")))
        << outcome.output;
    EXPECT_EQ(outcome.status, 0);
    EXPECT_GT(std::stod(figures[1]), std::stod(figures[2])) << flags;
  }
  png_image image = {.version = PNG_IMAGE_VERSION};
  ASSERT_TRUE(
      png_image_begin_read_from_file(&image, scratch("out put/reconstructions.png").c_str()));
  EXPECT_EQ(image.width, 6 * image.height);
  png_image_free(&image);
  EXPECT_THAT(contents(scratch("out put/learning_curve.svg")), HasSubstr("<polyline"));
}

TEST(Demo, RepeatsItselfForASeed) {
  const std::string first = demo("--epochs 1 --seed 1").output;
  EXPECT_EQ(demo("--epochs 1 --seed 1").output, first);
  EXPECT_NE(demo("--epochs 1 --seed 2").output, first);
}

TEST(Demo, ExplainsBadFlags) {
  for (const auto& [flags, message] : std::map<std::string, std::string>{
           {"--estimator magic", "leave_one_out"},
           {"--samples 1", "--samples 2"},
           {"--epochs 0", "--epochs"},
           {"--data missing.idx", "missing.idx"},
           {"--data '" + file_of(header({0x803, 1, 1, 1}) + "x") + "'", "at least 2"},
           {"--output '" + scratch("data/below") + "'", "--output"},
           {"stray", "stray"}}) {
    const Outcome outcome = demo(flags);
    EXPECT_EQ(outcome.status, 1) << flags;
    EXPECT_THAT(outcome.output, HasSubstr(message));
  }
  EXPECT_THAT(demo("--help").output, HasSubstr("--estimator"));
}

TEST(Idx, ReadsPlainAndGzippedImages) {
  EXPECT_TRUE(close(vae::read_idx_images(file_of(header({0x803, 2, 1, 3}) + "\1\2\3\4\5\6")),
                    at::arange(1, 7, at::kByte).view({2, 1, 3})));
  EXPECT_THAT(vae::read_idx_images(kDigits).sizes().vec(), ElementsAre(1797, 8, 8));
}

TEST(Idx, RefusesWhatIsNotAWholeFileOfImages) {
  const std::string gzipped = contents(kDigits);
  std::string bad_checksum = gzipped;
  bad_checksum[gzipped.size() - 6] ^= 1;
  for (const auto& [bytes, message] : std::map<std::string, std::string>{
           {"", "not an IDX file"},
           {"1,2,3\n", "not an IDX file"},
           {header({0x801, 1}) + "x", "labels"},
           {header({0xd03, 1, 1, 1}) + "xxxx", "type 13"},
           {header({0x803, 2}), "header"},
           {header({0x803, 0, 8, 8}), "empty"},
           {header({0x803, 2'000'000, 28, 28}) + "x", "holds only 0"},
           {header({0x803, 0xffffffff, 0xffffffff, 0xffffffff}), "limit"},
           {header({0x803, 1, 1, 1}) + "xx", "holds more"},
           {gzipped.substr(0, gzipped.size() / 2), "truncated"},
           {gzipped.substr(0, gzipped.size() - 3), "truncated"},
           {bad_checksum, "corrupt"}}) {
    EXPECT_TRUE(fails([&] { vae::read_idx_images(file_of(bytes)); }, {scratch("data"), message}));
  }
  EXPECT_TRUE(fails([] { vae::read_idx_images("examples"); }, {"examples", "directory"}));
}

}  // namespace
}  // namespace aleator::test
