#include "aleator/dispatch/program/internal/fusion/compiler.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <fstream>
#include <sstream>

#include "aleator/dispatch/internal/process.h"
#include "aleator/dispatch/internal/text.h"

namespace aleator::internal {

namespace fs = std::filesystem;

std::string contents_of(const fs::path& path) {
  std::ostringstream all;
  all << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(all).str();
}

Compiler::Compiler()
    : options_{"-std=c++20", "-O2", "-fPIC", "-shared", "-pipe", "-w", "-fno-exceptions",
               "-fno-rtti",
               // The first keeps each rounding where the formulas have it.
               "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv",
               // GCC then interleaves the two vectors of an unrolled loop.
               "-fschedule-insns"} {
  const char* named = std::getenv("ALEATOR_CXX");
  if (named != nullptr && *named != '\0') {
    program_ = find_program(named);
    if (program_.empty())
      throw CannotFuse("ALEATOR_CXX is '" + printable(named) +
                       "', which is no program; name a C++ compiler");
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (program_.empty()) program_ = find_program(name);
  }
  if (program_.empty())
    throw CannotFuse(
        "there is no C++ compiler on the PATH; install GCC or Clang, or set ALEATOR_CXX");
#ifdef __x86_64__
  // torch's own way to keep to fewer instructions.
  const char* given = std::getenv("ATEN_CPU_CAPABILITY");
  const std::string_view most = given != nullptr ? given : "";
  if (most != "default" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    vector_bytes_ = 32;
    options_.insert(options_.end(), {"-mavx2", "-mfma"});
    // For its rotations, masks and further registers.
    if (most != "avx2" && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq"))
      options_.insert(options_.end(), {"-mavx512vl", "-mavx512dq"});
  }
#endif
#ifdef __SANITIZE_ADDRESS__
  options_.insert(options_.end(), {"-fsanitize=address,undefined", "-fno-sanitize-recover=all"});
#endif
#ifdef __linux__
  // The process has what little the code calls, and linking is then several times faster.
  options_.emplace_back("-nostdlib");
#endif
}

std::string Compiler::identity() const {
  std::error_code ignored;
  return absl::StrCat(
      fs::canonical(program_, ignored).string(), " ", fs::file_size(program_, ignored), " ",
      static_cast<int64_t>(fs::last_write_time(program_, ignored).time_since_epoch().count()), " ",
      absl::StrJoin(options_, " "), "\n");
}

std::string Compiler::compile(const std::string& source, const fs::path& folder) const {
  const fs::path input = folder / "kernels.cc";
  const fs::path output = folder / "made.so";
  if (!(std::ofstream(input) << source << std::flush))
    throw CannotFuse("it cannot write to " + printable(input.string()));
  std::vector<std::string> command = {program_.string()};
  command.insert(command.end(), options_.begin(), options_.end());
  command.insert(command.end(), {input.string(), "-o", output.string(), "-lm"});
  const ProgramRun run = run_program(std::move(command));
  std::string library = run.succeeded ? contents_of(output) : "";
  if (!library.empty()) return library;
  constexpr size_t kMostShown = 400;
  throw CannotFuse(
      absl::StrCat(printable(program_.string()),
                   " failed; set ALEATOR_CXX to GCC 11 or Clang 14, or later. It said: ",
                   printable(run.output.substr(0, kMostShown))));
}

}  // namespace aleator::internal
