#include "aleator/stochastic/internal/cpu/recurrence.h"

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/stochastic/internal/cpu/buffers.h"

namespace aleator::internal::cpu {

at::Tensor sums_to_go(const at::Tensor& terms, const at::Tensor& carry) {
  if (!can_read(terms) || !can_read(carry) || !FastPathScope::take(FastPath::kRecurrence))
    return {};
  const at::Tensor dense_terms = terms.contiguous();
  const at::Tensor dense_carry = carry.contiguous();
  const int64_t steps = terms.size(-1);
  at::Tensor result = empty(terms.sizes(), terms.scalar_type());
  with_numbers(result, [&]<class Real>(Real* sums) {
    const auto* term = dense_terms.const_data_ptr<Real>();
    const auto* factor = dense_carry.const_data_ptr<Real>();
    for (int64_t row = 0; row < result.numel(); row += steps) {
      double sum = 0;
      for (int64_t i = row + steps - 1; i >= row; --i) {
        sum = term[i] + factor[i] * sum;
        sums[i] = static_cast<Real>(sum);
      }
    }
  });
  return result;
}

}  // namespace aleator::internal::cpu
