// Runs other programs.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace aleator::internal {

// A program by its path, or by its name on the PATH. Empty if there is none.
std::filesystem::path find_program(const std::string& name);

struct ProgramRun {
  bool succeeded = false;
  // All that it printed, errors too.
  std::string output;
};
// `command` starts with the program's path. No shell reads it.
ProgramRun run_program(std::vector<std::string> command);

}  // namespace aleator::internal
