// The table with which an error about plates ends:
//
//   TORCH_CHECK(cost.numel() == 1, "add_cost: ...", plate_table({{"cost", cost}}));
//
//   tensor  shape  plates
//   cost    [3]    data (100), z (4)
#pragma once

#include <string>
#include <vector>

#include "aleator/wrapper/tracked/internal/tensor/plate_set.h"

namespace aleator::internal {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// On lines of its own, without the undefined tensors. Distinct plates of one name are numbered.
std::string plate_table(const NamedTensors& tensors);

// Ends an error that is on its way up with the table, unless the error has one.
void add_plate_table(c10::Error& error, const NamedTensors& tensors);

// A message without its table, for where it must fit on a line.
std::string without_plate_table(const std::string& message);

// Returns `action()`. If that throws a Refusal, it gains the table of `tensors()`.
template <class Action, class Tensors>
decltype(auto) showing_plates(const Action& action, const Tensors& tensors) {
  try {
    return action();
  } catch (Refusal& refusal) {
    add_plate_table(refusal, tensors());
    throw;
  }
}

}  // namespace aleator::internal
