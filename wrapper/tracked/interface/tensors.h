// This folder is all that stochastic/ may know of tracked tensors, beside their public headers:
// this file for the tensors, dependence.h for what they depend on, link.h for how plates relate,
// and linear_form.h for the terms of a sum.
#pragma once

#include "aleator/dispatch/call.h"
#include "aleator/wrapper/tracked/interface/dependence.h"
#include "aleator/wrapper/tracked/physical.h"

namespace aleator::internal {

bool is_tracked(const at::Tensor& t);
// Empty for a plain tensor. The reference lives as long as `t`.
const Dependence& dependence_of(const at::Tensor& t);
// Throws, naming `operation`, unless `plates_of`, `physical_of` and `dependence_of` tell the truth.
void check_readable(const at::Tensor& t, std::string_view operation);

// Note [Threads]
// A write changes a tracked tensor's state, and that of its aliases, while another thread may be
// reading it. So each thread has a lock, which the tensors that it makes share with their aliases.
// Threads that share no tensor never wait. Only the outermost TensorLock of a thread takes any.
// Never hold one during a backward pass, which may need it on a device's thread.
class [[nodiscard]] TensorLock {
 public:
  template <std::same_as<at::Tensor>... Tensors>
  explicit TensorLock(const Tensors&... tensors) {
    take((bit_of(tensors) | ...));
  }
  explicit TensorLock(c10::ArrayRef<at::Tensor> tensors);
  explicit TensorLock(const Call& call);
  ~TensorLock() {
    if (held_ != 0) release();
  }
  TensorLock(const TensorLock&) = delete;
  TensorLock& operator=(const TensorLock&) = delete;

 private:
  static uint64_t bit_of(const at::Tensor& tensor);
  void take(uint64_t locks);
  void release() const;

  uint64_t held_ = 0;
  bool* holding_ = nullptr;
};

// Four ways to make a tracked tensor. The first takes `physical` as it is.
at::Tensor make_tracked(at::Tensor physical, const PlateSet& plates, Dependence dependence);
// For a result with memory of its own. If its samples are interleaved or shared it copies them
// apart, so that each can be viewed and written like the result for one sample.
at::Tensor fresh_result(at::Tensor physical, const PlateSet& plates, Dependence dependence);
// For one that shares memory with `base`, which may be plain.
at::Tensor alias_result(at::Tensor physical, const PlateSet& plates, Dependence dependence,
                        const at::Tensor& base);
// For one that no user sees: it has no dependence, and no mirror of Note [Wrappers and autograd].
at::Tensor for_the_record(at::Tensor physical, const PlateSet& plates);
inline at::Tensor without_dependence(const at::Tensor& t) {
  return for_the_record(physical_of(t), plates_of(t));
}

// What the owner that made this very tensor keeps with it, or null. No result inherits that.
const std::shared_ptr<const void>& origin_of(const at::Tensor& t);
void set_origin(const at::Tensor& t, std::shared_ptr<const void> origin);
// A number that grows with each write to `t`.
int64_t write_count(const at::Tensor& t);
bool has_aliases(const at::Tensor& t);
// Moves `target`, a tracked tensor with no aliases, to other memory and plates.
void reassign(const at::Tensor& target, at::Tensor physical, const PlateSet& plates);

// `t` at one index of a plate that it has, for each index of the plates of `index`, which is an
// integer scalar. It keeps the dependence of `t`.
// Plates (a, b) over logical [3], picking b by an index on c:  [A, B, 3] -> [A, C, 3].
at::Tensor picked(const at::Tensor& t, const Plate& plate, const at::Tensor& index);
// An alias of `t` whose leading logical dimensions are these plates.
// Plate b over logical [A, 3], hiding a:  [B, A, 3] -> [A, B, 3], over logical [3].
at::Tensor hide_dims(const at::Tensor& t, c10::ArrayRef<Plate> plates, std::string_view operation,
                     Dependence more = {});

// The permutation that takes physical dimensions in the order of `set` to the order of `wanted`.
c10::DimVector order_of(c10::ArrayRef<Plate> wanted, const PlateSet& set, int64_t dims);

// The plates of `t`, and `plate`.
PlateSet plates_with(const at::Tensor& t, const Plate& plate, std::string_view operation);
// The same, but it throws unless `plate` is free to go: no other's weights may vary over it.
PlateSet plates_to_reduce(const at::Tensor& t, const Plate& plate, std::string_view operation);
// Applies `reduction` to the plate's physical dimension, and records the mixing.
using DimReduction = at::Tensor (*)(const at::Tensor& physical, int64_t dim);
at::Tensor reduce(const at::Tensor& t, const Plate& plate, std::string_view operation,
                  DimReduction reduction);
inline at::Tensor sum_along(const at::Tensor& physical, int64_t dim) { return physical.sum(dim); }
at::Tensor weighted_mean(const at::Tensor& t, const Plate& plate, std::string_view operation);

// The plate's weights as one scalar for each index; undefined if they are all the same.
at::Tensor weights_of(const Plate& plate);
// `t`, with 0 where it is not finite and `weights` is 0, so that their product is never NaN.
at::Tensor zero_where_weightless(const at::Tensor& t, const at::Tensor& weights);

// Ends an error that is on its way up with a `plate_table`, unless the error has one.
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
