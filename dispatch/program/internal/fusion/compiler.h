// The system's C++ compiler.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace aleator::internal {

// Why there is no machine code. The step then runs as loops.
struct CannotFuse : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Compiler {
 public:
  // The one that ALEATOR_CXX names, or else the first of c++, g++ and clang++ on the PATH. Throws
  // `CannotFuse` if there is none.
  Compiler();

  // Of the processor's vectors, as far as generated code uses them.
  int64_t vector_bytes() const { return vector_bytes_; }
  // All that machine code depends on beside its source: the program, and the options, which name
  // the processor's instructions.
  std::string identity() const;
  // Makes a shared library in an empty folder, and returns its bytes. Throws `CannotFuse`.
  std::string compile(const std::string& source, const std::filesystem::path& folder) const;

 private:
  std::filesystem::path program_;
  std::vector<std::string> options_;
  int64_t vector_bytes_ = 16;
};

// All of a file, or nothing if it cannot be read.
std::string contents_of(const std::filesystem::path& path);

}  // namespace aleator::internal
