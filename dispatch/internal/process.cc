#include "aleator/dispatch/internal/process.h"

#include <absl/strings/str_split.h>
#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

#include "aleator/dispatch/internal/host.h"

extern "C" char** environ;

namespace aleator::internal {

namespace fs = std::filesystem;

// A relative folder of the PATH would let the working directory choose.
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

ProgramRun run_program(std::vector<std::string> command) {
  // A file, since a pipe would stay open in any daemon that the program starts.
  const std::unique_ptr<FILE, int (*)(FILE*)> log(std::tmpfile(), &std::fclose);
  if (!log) return {false, "there is no room for a temporary file"};
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const auto destroy = c10::make_scope_exit([&] { posix_spawn_file_actions_destroy(&actions); });
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, fileno(log.get()), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  if (posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ) != 0)
    return {};
  // It stays 0 in a process that ignores SIGCHLD, where only the output can tell.
  int status = 0;
  host.wait([&] {
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  });
  // An interrupt stops the program too, and says nothing about it.
  host.check_interrupt();
  ProgramRun run{status == 0,
                 std::string(std::max<off_t>(0, lseek(fileno(log.get()), 0, SEEK_END)), ' ')};
  run.succeeded &= pread(fileno(log.get()), run.output.data(), run.output.size(), 0) >= 0;
  return run;
}

}  // namespace aleator::internal
