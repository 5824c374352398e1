#include "aleator/dispatch/program/internal/fusion/compiler.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/text.h"

extern "C" char** environ;

namespace aleator::internal {
namespace {

namespace fs = std::filesystem;

// Empty if there is none. A relative folder of the PATH would let the working directory choose.
fs::path find_program(const std::string& name) {
  const auto can_run = [](const fs::path& path) {
    std::error_code ignored;
    return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return can_run(name) ? name : "";
  const char* folders = std::getenv("PATH");
  for (const absl::string_view folder : absl::StrSplit(folders != nullptr ? folders : "", ':')) {
    fs::path path = fs::path(std::string(folder)) / name;
    if (path.is_absolute() && can_run(path)) return path;
  }
  return {};
}

// Returns whether it succeeded. All that it prints goes to `log`.
bool run_program(std::vector<std::string> command, const fs::path& log) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const auto destroy = c10::make_scope_exit([&] { posix_spawn_file_actions_destroy(&actions); });
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                   S_IRWXU);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  if (posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ) != 0)
    return false;
  // It stays 0 in a process that ignores SIGCHLD, where only the output can tell.
  int status = 0;
  host.wait([&] {
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  });
  // An interrupt stops the compiler too, and says nothing about it.
  host.check_interrupt();
  return status == 0;
}

}  // namespace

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
  std::string library = run_program(std::move(command), folder / "log") ? contents_of(output) : "";
  if (!library.empty()) return library;
  constexpr size_t kMostShown = 400;
  throw CannotFuse(
      absl::StrCat(printable(program_.string()),
                   " failed; set ALEATOR_CXX to GCC 11 or Clang 14, or later. It said: ",
                   printable(contents_of(folder / "log").substr(0, kMostShown))));
}

}  // namespace aleator::internal
