#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/torch_internals.h"

namespace aleator::internal {
namespace {

Appearance one_sample(const at::Tensor& physical, int64_t plates) {
  TORCH_CHECK(physical.layout() == at::kStrided && !physical.is_nested(),
              "tracked: cannot wrap a sparse, nested or mkldnn tensor; make it a dense one first");
  return {physical.sizes().slice(plates), physical.strides().slice(plates),
          physical.storage_offset(), physical.dtype()};
}

}  // namespace

Tracked::Tracked(at::Tensor&& physical, const PlateSet& plates, Dependence&& dependence)
    : Wrapper(tracked_type(), std::move(physical), one_sample(physical, plates.size())),
      plates_(plates),
      dependence_(std::move(dependence)) {
  [[maybe_unused]] static const bool registered = (register_tracked_kernels(), true);
  mark_if_index();
  if (dependence_.paths().attached) settle_paths();
}

// See Note [Paths].
void Tracked::settle_paths() {
  if (inner_unchecked().requires_grad()) return;
  const at::ScalarType dtype = data_type_.toScalarType();
  if (!at::GradMode::is_enabled()) {
    dependence_.paths().detach_all();
  } else if (at::isIntegralType(dtype, /*includeBool=*/true)) {
    dependence_.paths().cut_all();
  } else {
    dependence_.paths().end();
  }
}

// So that `table[z]` reaches the handler, rather than reading `z`.
void Tracked::mark_if_index() {
  const at::ScalarType dtype = data_type_.toScalarType();
  if (dim() == 0 && (dtype == at::kLong || dtype == at::kInt))
    key_set_ = key_set_ | kUnreadIndexKey;
}

void Tracked::release_resources() {
  Wrapper::release_resources();
  aliases_.reset();
  plates_ = {};
  dependence_ = {};
}

at::Tensor Tracked::rewrap(at::Tensor other) const {
  const bool is_alias = share_memory(other, inner_unchecked());
  Dependence dependence = this->dependence();
  if (!other.requires_grad()) dependence.paths().detach_all();
  at::Tensor result = make(std::move(other), plates_, std::move(dependence));
  if (is_alias) of(result)->join(*this);
  return result;
}

void Tracked::become(at::Tensor physical, PlateSet plates) {
  plates_ = std::move(plates);
  const Appearance appearance = one_sample(physical, plates_.size());
  reset(std::move(physical), appearance);
  mark_if_index();
  if (dependence_.paths().attached) settle_paths();
}

const PlateSet& plates_of(const at::Tensor& tensor) {
  static const PlateSet none;
  const Tracked* tracked = Tracked::of(tensor);
  return tracked != nullptr ? tracked->plates() : none;
}

const Dependence& dependence_of(const at::Tensor& tensor) {
  static const Dependence none;
  const Tracked* tracked = Tracked::of(tensor);
  return tracked != nullptr ? tracked->dependence() : none;
}

void check_readable(const at::Tensor& tensor, std::string_view operation) {
  TORCH_CHECK(tensor.defined(), operation, ": the tensor is undefined");
  const Wrapper* wrapper = Wrapper::of(tensor);
  TORCH_CHECK(wrapper == nullptr || !wrapper->hides(tracked_type()), operation, ": a ",
              wrapper->type().name(), " wrapper hides this tensor's plates and tags; take it off, ",
              "or put it on before the plates and tags");
}

}  // namespace aleator::internal
