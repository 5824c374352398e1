#include <nlohmann/json.hpp>
#include <sys/resource.h>
#include <sys/stat.h>
#include <torch/library.h>

#include <csignal>
#include <fstream>

#include "aleator/dispatch/program/internal/format.h"
#include "tests/support/checks.h"

namespace aleator::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

int foreign_calls = 0;

TORCH_LIBRARY(file_test, library) {
  library.def("twice(Tensor x) -> Tensor", [](const Tensor& x) { return ++foreign_calls, x * 2; });
}

const char* const kVersionOne = "tests/dispatch/trace/program_v1.safetensors";

// Like the sample file, it has every kind of operand.
Tensors sample_function(const Tensors& in) {
  std::array<double, 6> numbers = {1, 2, 3, 4, 5, 6};
  const Tensor weight = at::from_blob(numbers.data(), {2, 3}, at::kDouble);
  const Tensor y = at::linear(in[0], weight).clamp(-INFINITY, 20.5);
  y.select(1, 0).mul_(2);
  const Tensor picked = y.index({at::indexing::Slice(), in[1]});
  const Tensor half =
      at::div(at::cat({y, picked}, 1), 2, "floor").to(at::Device("cpu"), at::kFloat);
  return {half.sum().gt(0).item<bool>() ? half : half.neg(), y.mul(c10::complex<double>(0, 1))};
}

Tensors sample_inputs() {
  return {values({1, 0, 1, 0, 3, 2}).view({2, 3}), at::ones({1}, at::kLong)};
}

fs::path scratch_file() { return fs::path(::testing::TempDir()) / "program.safetensors"; }

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

fs::path file_with(const std::string& bytes) {
  std::ofstream(scratch_file(), std::ios::binary) << bytes;
  return scratch_file();
}

// The sample file with another document, and a checksum to match.
fs::path edited(const std::function<void(json&)>& edit, int64_t version = 1) {
  internal::Archive archive =
      internal::load_archive("test", kVersionOne, internal::kProgramFormat, INT64_MAX);
  json document = json::parse(archive.document);
  edit(document);
  archive.document = document.dump();
  internal::save_archive("test", scratch_file(), {internal::kProgramFormat.name, version}, archive);
  return scratch_file();
}

TEST(ProgramFile, VersionOneStillOpens) {
  const Program program = Program::load(kVersionOne);
  const Tensors out = program(sample_inputs());
  EXPECT_TRUE(close(out[0], values({4, 5, 5, 12, 10, 10}).view({2, 3}).to(at::kFloat)));
  EXPECT_TRUE(close(at::imag(out[1]), values({8, 10, 24, 20.5}).view({2, 2})));
  EXPECT_TRUE(
      fails([&] { program({sample_inputs()[0].neg(), sample_inputs()[1]}); }, {"branched"}));
}

TEST(ProgramFile, RoundTrips) {
  const Program program = capture(sample_function, sample_inputs());
  program.save(scratch_file());
  EXPECT_EQ(Program::load(scratch_file()).listing(), program.listing());
  EXPECT_TRUE(verify(Program::load(scratch_file()), sample_function, sample_inputs(), {0, 0}));
}

TEST(ProgramFile, StoresNothingBetweenAConstantsElements) {
  const Tensor table = at::full({4, 8}, 'S', at::kByte);
  const Tensor column = table.select(1, 0).fill_(1);
  capture([&](const Tensors& x) { return Tensors{x[0] + column}; }, {scalar(0)})
      .save(scratch_file());
  EXPECT_THAT(read_file(scratch_file()), ::testing::Not(::testing::HasSubstr("SS")));
  EXPECT_TRUE(close(Program::load(scratch_file())({scalar(1)})[0], values({2, 2, 2, 2})));
}

TEST(ProgramFile, EveryTruncationAndEveryChangedByteIsRefused) {
  const std::string bytes = read_file(kVersionOne);
  for (size_t i = 0; i < bytes.size(); ++i) {
    ASSERT_TRUE(
        fails([&] { Program::load(file_with(bytes.substr(0, i))); }, {"Program.load", "truncated"}))
        << i;
    std::string changed = bytes;
    changed[i] = static_cast<char>(changed[i] ^ (1 << i % 8));
    ASSERT_TRUE(fails([&] { Program::load(file_with(changed)); }, {"Program.load"})) << i;
  }
  EXPECT_TRUE(fails([&] { Program::load(file_with(bytes + "x")); }, {"corrupt"}));
}

TEST(ProgramFile, RefusalsSayWhy) {
  const auto refused = [](const fs::path& path, const std::vector<std::string>& why) {
    return fails([&] { Program::load(path); }, why);
  };
  EXPECT_TRUE(refused("absent", {"absent", "No such file"}));
  EXPECT_TRUE(refused("tests", {"regular file"}));
  EXPECT_TRUE(refused(file_with("PK\3\4 some zip archive"), {"not a safetensors file"}));
  EXPECT_TRUE(
      refused(file_with(std::string("\2\0\0\0\0\0\0\0{}", 10)), {"not an aleator.program"}));
  EXPECT_TRUE(refused(edited([](json& /*d*/) {}, 2), {"version 2", "upgrade"}));
  EXPECT_TRUE(refused(edited([](json& d) { d["calls"][0]["op"] = "aten::absent"; }),
                      {"aten::absent", "unknown"}));
  EXPECT_TRUE(refused(edited([](json& d) {
                        d["calls"][0]["op"] = "aten::from_file";
                        d["calls"][0]["overload"] = "";
                      }),
                      {"touches files"}));
  EXPECT_TRUE(refused(edited([](json& d) { d["calls"][0]["arguments"]["more"] = 1; }), {"schema"}));
  EXPECT_TRUE(refused(edited([](json& d) { d["outputs"][0] = 999; }), {"slot"}));
  EXPECT_TRUE(
      refused(edited([](json& d) { d["slots"][0]["sizes"][0] = INT64_MAX; }), {"max_bytes"}));
  EXPECT_TRUE(refused(
      edited([](json& d) { d["slots"][d["constants"][0]["slot"].get<int>()]["sizes"][0] = 50; }),
      {"shape and bytes"}));
  EXPECT_TRUE(fails([] { Program::load(kVersionOne, {.max_bytes = 100}); }, {"limit of 100"}));

  const std::string deep = std::string(1'000'000, '[') + std::string(1'000'000, ']');
  internal::save_archive(
      "test", scratch_file(), internal::kProgramFormat,
      {.document = R"({"differentiable":true,"slots":[{"dtype":)" + deep + "}]}"});
  EXPECT_TRUE(refused(scratch_file(), {"corrupt"}));
}

TEST(ProgramFile, ADocumentWithAnyValueReplacedWorksOrThrows) {
  json flat;
  edited([&](json& document) { flat = document.flatten(); });
  const json oddities = {nullptr, -1, 0, 3, 1.5, true, "x", json::array(), {{"slot", 0}}, {1, {2}}};
  int refused = 0;
  for (const auto& [place, value] : flat.items()) {
    for (const json& oddity : oddities) {
      try {
        const Program program =
            Program::load(edited([&](json& d) { d[json::json_pointer(place)] = oddity; }));
        (void)program.listing();
        program.simplified()(sample_inputs());
      } catch (const c10::Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, flat.size() * oddities.size() / 2);
}

TEST(ProgramFile, OtherLibrariesOperatorsNeedLeaveAndLoadingRunsNothing) {
  const auto twice = c10::Dispatcher::singleton()
                         .findSchemaOrThrow("file_test::twice", "")
                         .typed<Tensor(const Tensor&)>();
  capture([&](const Tensors& x) { return Tensors{twice.call(x[0])}; }, {scalar(1)})
      .save(scratch_file());
  foreign_calls = 0;
  EXPECT_TRUE(fails([] { Program::load(scratch_file()); }, {"file_test::twice", "allow"}));
  const Program program = Program::load(scratch_file(), {.allow = {"file_test::twice"}});
  EXPECT_EQ(foreign_calls, 0);
  EXPECT_TRUE(close(program({scalar(4)})[0], scalar(8)));
}

TEST(ProgramFile, AFailedSaveLeavesTheOldFileAndNothingElse) {
  const fs::path folder = fs::path(::testing::TempDir()) / "atomic";
  fs::create_directory(folder);
  const fs::path path = folder / "p.safetensors";
  const Program program = capture(sample_function, sample_inputs());
  std::ofstream(path) << "old";

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small = {100, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto full = fails([&] { program.save(path); }, {"Program.save", "too large", "unchanged"});
  setrlimit(RLIMIT_FSIZE, &usual);
  (void)std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(full);

  EXPECT_TRUE(fails([&] { program.save(folder); }, {"not a regular file"}));
  EXPECT_TRUE(fails([&] { program.save(folder / "absent/p"); }, {"No such file"}));
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);

  chmod(path.c_str(), 0600);
  fs::create_symlink(path, folder / "link");
  program.save(folder / "link");
  EXPECT_EQ(Program::load(path).listing(), program.listing());
  EXPECT_EQ(fs::status(path).permissions(), fs::perms(0600));
}

}  // namespace
}  // namespace aleator::test
