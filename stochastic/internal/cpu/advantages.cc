#include "aleator/stochastic/internal/cpu/advantages.h"

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/stochastic/internal/cpu/buffers.h"

namespace aleator::internal::cpu {
namespace {

// A tensor's elements in order; `otherwise` everywhere if it is undefined.
template <class T>
class Elements {
 public:
  explicit Elements(const at::Tensor& t, T otherwise = {})
      : dense_(t.defined() ? t.contiguous() : t),
        first_(t.defined() ? dense_.const_data_ptr<T>() : nullptr),
        otherwise_(otherwise) {}
  T operator[](int64_t i) const { return first_ != nullptr ? first_[i] : otherwise_; }

 private:
  at::Tensor dense_;
  const T* first_;
  T otherwise_;
};

template <class Real>
void fill_advantages(const Steps& steps, Real* advantages, Real* carries) {
  const Elements<Real> costs(steps.costs);
  const Elements<Real> values(steps.values);
  const Elements<Real> bootstrap(steps.bootstrap);
  const Elements<bool> alive(steps.alive, true);
  const Elements<bool> terminated(steps.terminated);
  const Elements<bool> truncated(steps.truncated);
  const int64_t length = steps.costs.size(-1);
  for (int64_t last = steps.costs.numel() - 1; last >= 0; last -= length) {
    double next = alive[last] ? bootstrap[last] : 0;
    double skipped = 0;
    double advantage = 0;
    for (int64_t i = last; i > last - length; --i) {
      const bool ends = terminated[i] || truncated[i];
      if (ends) {
        next = terminated[i] ? 0 : bootstrap[i];
        skipped = advantage = 0;
      }
      const double carry = ends ? 0 : alive[i] ? steps.discount * steps.gae_lambda : 1;
      if (alive[i]) {
        advantage = costs[i] + skipped + steps.discount * next - values[i] + carry * advantage;
        next = values[i];
      }
      skipped = alive[i] ? 0 : skipped + costs[i];
      advantages[i] = static_cast<Real>(advantage);
      carries[i] = static_cast<Real>(carry);
    }
  }
}

}  // namespace

std::pair<at::Tensor, at::Tensor> advantages(const Steps& steps) {
  if (!can_read(steps.costs) || !can_read(steps.values) ||
      (steps.bootstrap.defined() && !can_read(steps.bootstrap)) ||
      !FastPathScope::take(FastPath::kAdvantages))
    return {};
  at::Tensor values = empty(steps.costs.sizes(), steps.costs.scalar_type());
  at::Tensor carry = empty(steps.costs.sizes(), steps.costs.scalar_type());
  with_numbers(values, [&]<class Real>(Real* first) {
    fill_advantages(steps, first, carry.data_ptr<Real>());
  });
  return {std::move(values), std::move(carry)};
}

}  // namespace aleator::internal::cpu
