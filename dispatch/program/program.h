// A function's calls, captured so that they can be run again, simplified, saved and loaded.
//
//   Program program = capture([&](const auto& x) { return std::vector{model(x[0])}; }, {example});
//   program.simplified().save("model.safetensors");
//   std::vector<at::Tensor> y = Program::load("model.safetensors")({x});
//
// A program is one path through the function, for inputs of one shape. It refuses to run where the
// function would have taken another. It is no faster than the function; `compile` is.
// docs/programs.md has the limits.
#pragma once

#include <filesystem>

#include "aleator/dispatch/program/backend.h"

namespace aleator {
class Program;
namespace internal {
struct Code;
Program program_of(Code code);
const Code& code_of(const Program& program);
}  // namespace internal

// Immutable, cheap to copy, and safe to run on several threads at once.
class Program {
 public:
  struct LoadOptions {
    // The limit on the file, and on each tensor that the program declares.
    int64_t max_bytes = int64_t{1} << 32;
    // Operators outside `aten::` that it may call, as "mine::op". Nothing tells what those do.
    std::vector<std::string> allow;
  };

  // Runs nothing.
  static Program load(const std::filesystem::path& path, const LoadOptions& options);
  static Program load(const std::filesystem::path& path) { return load(path, {}); }
  // Atomically.
  void save(const std::filesystem::path& path) const;

  // Writes to the inputs that the function wrote to. Constants start afresh in every run.
  std::vector<at::Tensor> operator()(const std::vector<at::Tensor>& inputs) const;

  // Each gives the same results, bit for bit, the same writes and the same random stream.
  [[nodiscard]] Program without_dead_code() const;
  [[nodiscard]] Program without_duplicates() const;
  [[nodiscard]] Program simplified() const { return without_duplicates().without_dead_code(); }

  // The operator of each call, without its overload.
  std::vector<std::string> operators() const;
  // Copies.
  std::vector<at::Tensor> constants() const;
  std::string listing() const;

 private:
  friend Program internal::program_of(internal::Code code);
  friend const internal::Code& internal::code_of(const Program& program);
  explicit Program(internal::Code code);

  std::shared_ptr<const internal::Code> code_;
};

// Runs `function` once, for real. Any other tensor that it uses becomes a constant, frozen at its
// value then.
Program capture(const TensorFunction& function, const std::vector<at::Tensor>& inputs);

}  // namespace aleator
