// Turns a simulator with a discrete state into a dynamic programme.
//
//   at::Tensor step = graph.sample("step", Bernoulli::from_probs(chance_at(x)), Marginalize());
//   x = merge(x + 2 * step - 1);
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator {

// Declares that the future depends on past draws only through `state`, which holds whole numbers or
// booleans, in any shape. Under `Marginalize`, the paths that reach one state become one: the
// result has a plate of the distinct states, in ascending order, in place of theirs. An older value
// on one of those plates throws if it meets a newer one. Under `Coupled`, it frees the lanes whose
// state has rejoined the main path's, and an older value throws if it differs in one of those.
// Under other estimators, it returns `state`.
at::Tensor merge(const at::Tensor& state);

}  // namespace aleator
