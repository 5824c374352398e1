// The random numbers of a replay.
//
// A replay that fails must take none, yet setting a generator back would hand another thread its
// numbers twice. So on the CPU a replay holds each generator's lock, draws from a private copy, and
// moves the generator on only once it has succeeded. A device's generator is set back.
#pragma once

#include <ATen/core/Generator.h>

#include "aleator/dispatch/program/internal/code.h"

namespace aleator::internal {

// The generator that a random call draws from; nothing for any other call.
std::optional<at::Generator> generator_of(const Code& code, const Instruction& call);

// For one thread at a time.
class Noise {
 public:
  explicit Noise(const Code& code);
  ~Noise();
  Noise(const Noise&) = delete;
  Noise& operator=(const Noise&) = delete;

  // What a replay draws from in place of one of the code's generators.
  const at::Generator& stand_in(const at::Generator& generator) const;

  // After `begin`, one of the next two must follow.
  void begin();
  void keep();
  void undo();
  // Runs a call that cannot be given a generator, and so draws from the real ones.
  void lend(c10::function_ref<void()> call);

  // The numbers that are drawn between these two are drawn again afterwards.
  void mark();
  void return_to_mark();

  // Where the replay has got to; and, outside one, where the generators stand.
  std::vector<at::Tensor> own_states() const;
  std::vector<at::Tensor> shared_states() const;

 private:
  struct Stream;
  void acquire();
  void release(bool moves_on);

  std::vector<Stream> streams_;
  bool was_lent_ = false;
};

}  // namespace aleator::internal
