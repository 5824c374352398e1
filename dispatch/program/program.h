// A function's calls, captured so that they can be run again, simplified, saved and loaded.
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

// One path through a function, for inputs of one shape, as `capture` recorded it. It refuses to run
// where the function would have taken another path. It is no faster than the function; `compile`
// is. docs/programs.md has the limits.
//
// A program is immutable, cheap to copy, and safe to run on several threads at once.
class Program {
 public:
  // What `load` accepts.
  struct LoadOptions {
    // The limit on the file, and on each tensor that the program declares; by default 4 GiB.
    int64_t max_bytes = int64_t{1} << 32;
    // The operators of other libraries that the program may call, as in "mine::op". Nothing tells
    // what those do, so by default there are none.
    std::vector<std::string> allow;
  };

  // Reads a file that `save` wrote, and runs nothing. Running the program is not a sandbox, so load
  // only what you trust.
  //
  // Throws if the file is unreadable, corrupt, newer or past `max_bytes`, or if it calls an
  // operator that is unknown, is not allowed or touches files.
  static Program load(const std::filesystem::path& path, const LoadOptions& options);

  // Reads a file with the default options.
  static Program load(const std::filesystem::path& path) { return load(path, {}); }
  // Writes the program to the file `path`, atomically. Throws if that cannot be written.
  void save(const std::filesystem::path& path) const;

  // Runs the calls on `inputs`, which may be tracked and may require grad, and returns the outputs.
  // It writes to the inputs that the function wrote to. Random calls draw anew, and constants start
  // afresh in every run.
  //
  // Throws if the inputs differ from the captured ones in number, shape or dtype, or in strides or
  // shared memory where that matters; if a value that the function read, or the shape of a result,
  // differs now; or if an input requires grad and the function's gradient was not captured. That is
  // so if it ran with gradients off, or used a hook or a custom autograd Function. A Function is
  // noticed only if it had a gradient to pass on during capture.
  std::vector<at::Tensor> operator()(const std::vector<at::Tensor>& inputs) const;

  // Returns the program without the calls that nothing needs. The results, the writes and the
  // random stream stay the same, bit for bit.
  [[nodiscard]] Program without_dead_code() const;
  // Returns the program with equal calls and equal constants merged, under the same guarantee.
  // Equal means in type, layout and bits, so 1 is not 1.0, and 0.0 is not -0.0. Outputs, random
  // calls, other libraries' operators and whatever is written to are never merged.
  [[nodiscard]] Program without_duplicates() const;
  // Returns the program without duplicates and without dead code.
  [[nodiscard]] Program simplified() const { return without_duplicates().without_dead_code(); }

  // Returns the operator of each call, without its overload.
  std::vector<std::string> operators() const;
  // Returns a copy of each constant.
  std::vector<at::Tensor> constants() const;
  // Returns a line for each input, constant, call and output.
  std::string listing() const;

 private:
  friend Program internal::program_of(internal::Code code);
  friend const internal::Code& internal::code_of(const Program& program);
  explicit Program(internal::Code code);

  std::shared_ptr<const internal::Code> code_;
};

// Runs `function` once on `inputs`, and returns its calls as a program. Any other tensor that the
// function uses becomes a constant, frozen at its value then and without a gradient.
//
//   const auto function = [&](const std::vector<at::Tensor>& inputs) {
//     return std::vector<at::Tensor>{model(inputs[0])};
//   };
//   capture(function, {example}).simplified().save("model.safetensors");
//   std::vector<at::Tensor> outputs = Program::load("model.safetensors")({x});
//
// Throws if `function` is null, or does what a program could not repeat: draws from a graph, wraps
// or unwraps, calls a foreign module or a backward pass, catches an operator's error, seeds torch's
// generator or uses its own, or reaches an input's memory through another tensor. Also throws for
// an undefined, sparse, nested or quantized tensor, and for a constant that is tracked or packed.
Program capture(const TensorFunction& function, const std::vector<at::Tensor>& inputs);

}  // namespace aleator
