// Turns a simulator with a discrete state into a dynamic programme.
#pragma once

#include <ATen/core/Tensor.h>

namespace aleator {

// Declares that the future depends on past draws only through `state`, and returns the state to go
// on with. `state` holds whole numbers or booleans, in any dtype and shape: `stack` its parts.
//
//   at::Tensor up = graph.sample("up", Bernoulli::from_probs(chance_at(x)), Marginalize());
//   x = merge(x + 2 * up - 1);
//
// - Under `Marginalize`, the paths that reach one state become one. The result has a plate of the
//   distinct states, in ascending order, in place of the paths' plates. A state that only a path of
//   probability 0 reaches is left out, unless that probability has a derivative. An older value on
//   one of those plates throws if it meets a newer one.
// - Under `Coupled`, it frees the lanes whose state has rejoined the main path's. An older value
//   throws when it is used, if it differs in one of those lanes.
// - Under other estimators, it returns `state`.
//
// Throws if `state` holds anything but whole numbers or booleans, has a gradient under one of the
// first two, or depends on draws of both.
at::Tensor merge(const at::Tensor& state);

}  // namespace aleator
