// The plain tensor inside a tracked one, for estimators and handlers.
//
// A tracked tensor is *logical*: it has the shape of one sample. The *physical* tensor inside has a
// leading dimension for each plate, oldest first. Plates (a, b) over logical [3]: physical
// [A, B, 3]. Unlike `unwrap` and `wrap`, these functions tell no graph, so it is for their caller
// to keep the gradient right. They take a plain tensor as one with no plate.
#pragma once

#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::ext {

// Returns the plates of `t`. The reference lives as long as `t`.
const PlateSet& plates_of(const at::Tensor& t);

// Returns the physical tensor of `t`. The reference lives as long as `t`.
const at::Tensor& physical_of(const at::Tensor& t);

// Returns `physical` as a tracked tensor with these `plates`, which depends on all that `like`
// does. Nobody else may write to `physical`. Throws unless it starts with the plates' sizes.
at::Tensor from_physical(at::Tensor physical, const PlateSet& plates, const at::Tensor& like = {});

// Returns the physical tensor, viewed so that it broadcasts against others that have `plates` and
// `rank` logical dimensions. For the plates (a, b), a tensor with a over logical [3], and rank 2:
// [A, 3] -> [A, 1, 1, 3]. Throws unless `plates` include those of `t`.
at::Tensor aligned(const at::Tensor& t, const PlateSet& plates, int64_t rank);

// Returns the physical tensor, expanded over `plates` without copying. Throws as `aligned` does.
at::Tensor spread(const at::Tensor& t, const PlateSet& plates);

// Returns `t` on these `plates` in place of their ancestors, as after a step of a beam search.
at::Tensor follow(at::Tensor t, const PlateSet& plates);

// Returns `t` with `plate` as its first logical dimension, perhaps as a view. It throws as `reveal`
// does, naming `operation`, but does not record that each index now depends on all the others.
// Plates (a, b) over logical [3], revealing a:  [A, B, 3] -> [B, A, 3], over logical [A, 3].
at::Tensor revealed(const at::Tensor& t, const Plate& plate, std::string_view operation);

// Returns the mean of `t` over every plate but those `kept` and those that their weights vary over.
at::Tensor mean_except(at::Tensor t, const PlateSet& kept);

// Returns half precision as float32, and anything else as it is.
inline at::Tensor at_least_float(const at::Tensor& t) {
  return t.is_floating_point() && t.element_size() < 4 ? t.to(at::kFloat) : t;
}

// Tensors with the names by which an error shows them.
using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// Returns a table of the tensors' shapes and plates, on lines of its own, to end an error with. It
// leaves out undefined tensors, and numbers distinct plates of one name.
std::string plate_table(const NamedTensors& tensors);

}  // namespace aleator::ext
