// Note [Linear forms]
// A sum over a plate mixes every source along it, yet it is only a sum of terms that each depend on
// one index. So the result of a `sum` or `mean` over data remembers its terms, and that knowledge
// follows it through scaling and adding. Whoever takes it as a cost can take the terms instead.
//
//   -sum(t, data) / 2 + u   has the terms   (t, -0.5, summed over data) and (u, 1).
//
// A `logsumexp` or a `max` over a plate is a term too, so that its factor is known.
// Dropping a form never changes a value.
#pragma once

#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::internal {

// The total of a tensor's logical elements is the constant, plus the scaled and summed terms.
struct LinearForm {
  struct Term {
    // A scalar for each sample, which nobody else writes to.
    at::Tensor value;
    double scale = 1;
    PlateSet summed;
    // If `over` is set, `value` is `factor` times the total of logsumexp(exponents, over), or of
    // their `max`.
    std::optional<Plate> over;
    at::Tensor exponents;
    at::Tensor factor;
    bool is_max = false;
  };

  c10::SmallVector<Term, 2> terms;
  double constant = 0;
  // These tell whether the form still holds. A write through `.data` leaves the version as it is.
  int64_t version = 0;
  int64_t writes_by_aliases = 0;
  const void* node = nullptr;
};

// Null if it has none, or has been changed or hooked since.
const LinearForm* linear_form_of(const at::Tensor& t);

// The plate along which `t` averages to 0 by the way that it was computed: Note [Centring].
std::optional<Plate> centred_along(const at::Tensor& t);

}  // namespace aleator::internal
