// Note [Centring]
// `x - mean(x, plate)` averages to 0 along the plate, whatever x is, so as a cost it trains
// nothing. To tell that from the program and not from its values, a mean remembers what it is the
// mean of, and that knowledge follows it through scaling and adding:
//
//   (sum(x, plate) - x) / (n - 1)   is   -1 / (n - 1) * x + n / (n - 1) * mean(x).
#pragma once

#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {

// A tensor that is `own * x + mean * mean(x, plate)`.
struct Centring {
  bool is_centred() const { return own != 0 && std::abs(own + mean) < 1e-9 * std::abs(own); }

  Plate plate;
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> x;
  int64_t writes_to_x = 0;
  double own = 0;
  double mean = 1;
  // Of the tensor itself, which tells whether this still holds.
  int64_t writes = 0;
};

// `result` is this multiple of the mean of `x` along the plate.
void set_mean(const at::Tensor& result, const at::Tensor& x, const Plate& plate, double multiple);
// Of the call's result. Ask before the call runs.
std::optional<Centring> centring_of_call(const Call& call);
void set_centring(const at::Tensor& t, Centring centring);

}  // namespace aleator::internal
