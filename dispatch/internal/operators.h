// What is true of an operator: from torch's tags and schemas where they say it, and otherwise from
// the one table in operators.cc. An in-place form has the traits of its functional form.
#pragma once

#include <string_view>

#include "aleator/dispatch/call.h"

namespace aleator::internal {

struct OperatorTraits {
  bool random;
  // Its result is the random values themselves, unlike dropout's; and `sampler_parameters` may find
  // tensors that their distribution depends on.
  bool sampler;
  bool takes_parameters;
  // Whatever their dtype.
  bool draws_integers;
  // Treats each element on its own, and broadcasts.
  bool pointwise;
  // Some call of it writes to an argument; `changes` says which.
  bool writes;
  // Changes how its target sees its memory, as `squeeze_` does.
  bool changes_view;
  bool uninitialized;
  // Only the shape and dtype of its first argument matter, as in `zeros_like`.
  bool copies_form;
  // It takes tensor options, as `randn` and `zeros_like` do.
  bool is_factory;
  // Its result is, or may be, a view of its first argument.
  bool views;
  bool returns_only_tensors;
  // Its results other than tensors say nothing about the values, as `is_contiguous`.
  bool reads_only_metadata;
  // torch's argument checks call it, and only ever throw on the answer.
  bool checks_argument;
  // It is not pointwise, and yet no values make it throw; or it throws for an integer divisor of 0.
  bool takes_any_values;
  bool divides;
  // A device's kernel asserts on a value that is no probability, or is false.
  bool asserts;
  // For some call of it, `shape_deciders` finds tensors.
  bool shape_follows_data;
  // Autograd gives it a derivative of 0 everywhere; or is told to stop there, as by `detach`.
  bool piecewise_constant;
  bool stops_gradient;
  // Its result is discontinuous in a floating-point argument, for some call of it. So is any result
  // of whole numbers, but for the two kinds that follow.
  bool jumps;
  // It asks only whether values are equal, or 0; or only whether they are finite, and the like.
  bool tests_equality;
  bool classifies;
  // Its result is continuous, and its derivative is not: always, or for some norm or reduction.
  bool has_kink;
  bool may_have_kink;
  // It picks elements of its first argument by indices, so its derivative adds up by scattering.
  bool looks_up;
  // No derivative flows from the second argument, which gives its sign, or its shape or dtype.
  bool takes_sign;
  bool takes_form;
};

OperatorTraits traits_of(const c10::OperatorHandle& op);

// The rest depend on a call's arguments too.

bool is_piecewise_constant(const Call& call);
bool jumps(const Call& call);
bool has_kink(const Call& call);
// 1 for `a > b` and `a >= b`, -1 for `a < b` and `a <= b`, and 0 for any other call, or a write.
int direction_of_comparison(const Call& call);
bool is_running_statistic(const c10::Argument& argument);
// As `Call::writes`, but knows that normalisations update running statistics without declaring it.
bool changes(const Call& call, size_t argument);
// The tensors in the arguments that the call changes, in order.
std::vector<at::Tensor> targets_of(const Call& call);
// The places of the arguments that are parameters of a sampler.
c10::SmallVector<size_t, 2> sampler_parameters(const Call& call);
// The tensors whose values decide the shape of the result.
std::vector<at::Tensor> shape_deciders(const Call& call);

// Whether the operator of this name is torch's or Aleator's, and so does only what its schema says.
bool is_built_in(std::string_view name);
// "add" for "aten::add"; empty unless the operator is built in.
std::string_view aten_name(const Call& call);
// Null if the schema has no such argument.
const c10::IValue* argument_named(const Call& call, std::string_view name);
std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values);
// `Tensor`, `Tensor?`, or a list of either.
bool is_tensor_type(const c10::Type& type);

}  // namespace aleator::internal
