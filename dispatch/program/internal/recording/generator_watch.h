// Finds whether code that is being recorded seeds or restores a generator, which no operator shows.
#pragma once

#include <ATen/core/Generator.h>

namespace aleator::internal {

class GeneratorWatch {
 public:
  explicit GeneratorWatch(at::Generator generator);

  const at::Generator& generator() const { return generator_; }
  // Notes where the generator stands.
  void update();
  // Whether it stands where no drawing could have taken it since. Other threads may have drawn.
  bool was_set() const;

 private:
  at::Generator generator_;
  at::Generator last_;
};

}  // namespace aleator::internal
