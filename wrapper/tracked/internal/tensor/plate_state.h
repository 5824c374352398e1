// What the copies of one `Plate` share.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <string>
#include <vector>

namespace aleator::internal {

struct PlateState : c10::intrusive_ptr_target {
  ~PlateState() override {
    // A loop, because recursion would overflow the stack on a long ancestry.
    while (previous && previous.use_count() == 1) previous = std::exchange(previous->previous, {});
  }

  std::string name;
  int64_t size = 0;
  uint64_t id = 0;
  at::Tensor weights;
  bool ordered = false;
  // Whether the weights are an ordered plate's default, all 1.
  bool adds_up = false;
  // Made by `independent` from a name, so the user holds no Plate to tell it from a namesake.
  bool anonymous = false;
  // Whether `independent` has hidden a batch under it.
  std::atomic<bool> of_data = false;

  // The rest are Note [Ancestry]. `ancestry` is the id of the first plate in it.
  uint64_t ancestry = 0;
  int64_t generation = 0;
  c10::intrusive_ptr<PlateState> previous;
  at::Tensor parents;
  // A cache: element k is the plate k + 1 generations back, and the index there of each index here.
  std::vector<std::pair<const PlateState*, at::Tensor>> ancestors;
};

}  // namespace aleator::internal
