// Unboxed kernels for the operators whose own work is small beside the cost of boxing.
#include <ATen/core/grad_mode.h>
#include <c10/core/InferenceMode.h>

#include <numeric>

#include "aleator/dispatch/fast_kernel.h"
#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/wrapper/tracked/interface/jumps.h"
#include "aleator/wrapper/tracked/interface/link.h"
#include "aleator/wrapper/tracked/internal/batching/tiers.h"

namespace aleator::internal {
namespace {

using at::Scalar;
using at::Tensor;

// A fast kernel meets no other type of wrapper.
const Tracked* state_behind(const Tensor& tensor) {
  return static_cast<Tracked*>(Wrapper::of(tensor));
}

// Spares the usual result the copies and checks of `fresh_result`.
Tensor result_of(Tensor&& physical, const PlateSet& plates, Dependence&& dependence) {
  return physical.is_contiguous()
             ? Wrapper::make<Tracked>(std::move(physical), plates, std::move(dependence))
             : fresh_result(std::move(physical), plates, std::move(dependence));
}

// Whether it is a plain tensor on the CPU, which autograd need not follow.
bool is_bare(const Tensor& t) {
  const c10::TensorImpl& impl = *t.unsafeGetTensorImpl();
  static const c10::DispatchKeySet kUsual =
      c10::DispatchKeySet(c10::DispatchKey::CPU) |
      c10::getAutogradRelatedKeySetFromBackend(c10::BackendComponent::CPUBit) |
      c10::getAutocastRelatedKeySetFromBackend(c10::BackendComponent::CPUBit);
  return impl.key_set() == kUsual &&
         (impl.autograd_meta() == nullptr || (!t.requires_grad() && !t._fw_grad(0).defined()));
}

// Goes straight to the CPU's kernel where the layers between would do nothing, which repays most of
// the cost of wrapping.
template <class Op, class... Arguments>
Tensor call(const Op& op, bool bare, const Arguments&... arguments) {
  if (bare) {
    const c10::impl::LocalDispatchKeySet local = c10::impl::tls_local_dispatch_key_set();
    if (local.included_ == c10::default_included_set &&
        local.excluded_.has(c10::DispatchKey::AutocastCPU)) {
      return op.redispatch(c10::DispatchKeySet(c10::DispatchKey::CPU), arguments...);
    }
  }
  return op.call(arguments...);
}

// What the operator is to Note [Jumps].
enum class Shape : uint8_t { kSmooth, kKink, kComparison, kEquality };

// False if the handler must note a jump.
template <Shape kShape>
bool follow_shape(Dependence& dependence, const Tensor& a, const Tensor& b) {
  if (kShape == Shape::kSmooth || !dependence.varies()) return true;
  if constexpr (kShape == Shape::kKink) {
    if ((a.requires_grad() || b.requires_grad()) && at::GradMode::is_enabled())
      note_kink(dependence);
    return true;
  }
  return (kShape == Shape::kEquality && !dependence.continuity().has_ties) ||
         IgnoreJumps::is_on() || (is_bare(a) && is_bare(b));
}

template <Shape kShape, class... Rest>
Tensor unary(const Operator<const Tensor&, Rest...>& op, const Tensor& self, Rest... rest) {
  if (!FastPathScope::take(FastPath::kOperator)) return {};
  const TensorLock lock(self);
  const Tracked& x = *state_behind(self);
  if (x.has_form()) return {};
  Dependence dependence = x.dependence();
  if (!follow_shape<kShape>(dependence, x.inner(), x.inner())) return {};
  return result_of(call(op, is_bare(x.inner()), x.inner(), rest...), x.plates(),
                   std::move(dependence));
}

// Only a 0-dim sample promotes differently from its physical tensor.
bool promotes_alike(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() || (a.dim() > 0 && b.dim() > 0) ||
         a.unsafeGetTensorImpl()->is_wrapped_number() ||
         b.unsafeGetTensorImpl()->is_wrapped_number();
}

// As `aligned`, for an operand that is only read. Where autograd need not follow it, it is made
// without a call.
Tensor lined_up(const Tensor& tensor, const PlateSet& plates, int64_t rank) {
  const Tensor& physical = physical_of(tensor);
  const PlateSet& own = plates_of(tensor);
  if (own.empty()) return physical;
  if (!is_bare(physical) || c10::InferenceMode::is_enabled()) {
    return aligned(tensor, plates, rank);
  }
  c10::DimVector sizes;
  c10::DimVector strides;
  for (int64_t i = plates.position(own[0]), dim = 0; i < plates.size() + rank; ++i) {
    const bool has =
        i < plates.size() ? own.contains(plates[i]) : i >= plates.size() + rank - tensor.dim();
    sizes.push_back(has ? physical.size(dim) : 1);
    strides.push_back(has ? physical.stride(dim++) : 1);
  }
  if (std::ssize(sizes) == physical.dim()) return physical;
  auto view =
      c10::make_intrusive<c10::TensorImpl>(c10::TensorImpl::VIEW, c10::Storage(physical.storage()),
                                           physical.key_set(), physical.dtype());
  view->set_sizes_and_strides(sizes, strides, physical.storage_offset());
  // So that autograd notices a write, if it saves this for the other operand's gradient.
  view->set_version_counter(physical.unsafeGetTensorImpl()->version_counter());
  return Tensor(std::move(view));
}

template <Shape kShape, class... Rest>
Tensor binary(const Operator<const Tensor&, const Tensor&, Rest...>& op, const Tensor& a,
              const Tensor& b, Rest... rest) {
  if (!promotes_alike(a, b) || !FastPathScope::take(FastPath::kOperator)) return {};
  const TensorLock lock(a, b);
  const Tracked* x = state_behind(a);
  const Tracked* y = state_behind(b);
  const Tracked& first = x != nullptr ? *x : *y;
  const Tracked& last = y != nullptr ? *y : *x;
  if (first.has_form() || last.has_form()) return {};
  const int64_t rank = std::max(a.dim(), b.dim());
  const auto finish = [&](const Tensor& left, const Tensor& right, const PlateSet& plates) {
    Dependence dependence = first.dependence();
    dependence.add(last.dependence());
    if (!follow_shape<kShape>(dependence, left, right)) return Tensor();
    Tensor result = unless_refused(
        [&] { return call(op, is_bare(left) && is_bare(right), left, right, rest...); });
    return result.defined() ? result_of(std::move(result), plates, std::move(dependence)) : result;
  };
  if (first.dim() == rank && last.dim() == rank && first.plates() == last.plates()) {
    return finish(x != nullptr ? x->inner() : a, y != nullptr ? y->inner() : b, first.plates());
  }
  for (const Plate& plate : last.plates()) {
    if (first.plates().relative(plate) != nullptr) return {};
  }
  PlateSet plates = first.plates();
  // The handler says what is wrong, with a table of the arguments.
  const bool fits = unless_refused([&] {
    plates.add(last.plates(), op.operator_name().name);
    for (const Tracked* operand : {&first, &last}) {
      check_plates(operand->dependence(), plates, op.operator_name().name);
    }
    return true;
  });
  if (!fits) return {};
  return finish(lined_up(a, plates, rank), lined_up(b, plates, rank), plates);
}

Tensor sum_all(const Operator<const Tensor&, std::optional<at::ScalarType>>& op, const Tensor& self,
               std::optional<at::ScalarType> dtype) {
  const TensorLock lock(self);
  const Tracked& x = *state_behind(self);
  if (self.dim() == 0 || x.has_form() || !FastPathScope::take(FastPath::kOperator)) return {};
  c10::DimVector dims(self.dim());
  std::iota(dims.begin(), dims.end(), x.plates().size());
  return result_of(
      x.plates().empty() ? op.call(x.inner(), dtype) : x.inner().sum(dims, false, dtype),
      x.plates(), Dependence(x.dependence()));
}

template <class Kernel>
void serve(Kernel kernel, std::initializer_list<const char*> names) {
  for (const char* name : names)
    register_fast_kernel(tracked_type(), c10::str("aten::", name), kernel);
}

}  // namespace

void register_tracked_kernels() {
  using enum Shape;
  serve(&unary<kSmooth>, {"cos", "exp", "expm1", "log", "log1p", "log_sigmoid", "neg", "reciprocal",
                          "rsqrt", "sigmoid", "silu", "sin", "sqrt", "square", "tanh"});
  serve(&unary<kKink>, {"abs", "relu"});
  serve(&unary<kSmooth, const Scalar&>, {"mul.Scalar", "div.Scalar", "pow.Tensor_Scalar"});
  serve(&unary<kEquality, const Scalar&>, {"eq.Scalar", "ne.Scalar"});
  serve(&unary<kComparison, const Scalar&>, {"lt.Scalar", "le.Scalar", "gt.Scalar", "ge.Scalar"});
  serve(&unary<kSmooth, const Scalar&, const Scalar&>,
        {"add.Scalar", "sub.Scalar", "rsub.Scalar", "softplus"});
  serve(&binary<kSmooth>, {"mul.Tensor", "div.Tensor"});
  serve(&binary<kKink>, {"maximum", "minimum"});
  serve(&binary<kEquality>, {"eq.Tensor", "ne.Tensor"});
  serve(&binary<kComparison>, {"lt.Tensor", "le.Tensor", "gt.Tensor", "ge.Tensor"});
  serve(&sum_all, {"sum"});
  serve(&binary<kSmooth, const Scalar&>, {"add.Tensor", "sub.Tensor"});
}

}  // namespace aleator::internal
