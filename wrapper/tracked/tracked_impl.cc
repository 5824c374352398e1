#include "aleator/wrapper/tracked/tracked_impl.h"

#include <ATen/core/grad_mode.h>

#include "aleator/wrapper/tracked/fast_kernels.h"

namespace aleator::internal {
namespace {

Appearance one_sample(const at::Tensor& stacked, int64_t plates) {
  TORCH_CHECK(stacked.layout() == at::kStrided && !stacked.is_nested(),
              "tracked: cannot wrap a sparse, nested or mkldnn tensor; make it a dense one first");
  return {stacked.sizes().slice(plates), stacked.strides().slice(plates), stacked.storage_offset(),
          stacked.dtype()};
}

}  // namespace

Tracked::Tracked(at::Tensor&& stacked, const PlateSet& plates, Dependence&& dependence)
    : Wrapper(tracked_type(), std::move(stacked), one_sample(stacked, plates.size())),
      plates_(plates),
      dependence_(std::move(dependence)) {
  [[maybe_unused]] static const bool registered = (register_fast_kernels(type()), true);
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

// torch's indexing calls `item()` on a 0-dim integer before it dispatches anything, unless the
// integer has a batching key. No call gets as far as the key, and we give functorch no wrapper.
void Tracked::mark_if_index() {
  constexpr c10::DispatchKeySet kBatched(c10::DispatchKey::BatchedNestedTensor);
  const at::ScalarType dtype = data_type_.toScalarType();
  if (dim() == 0 && (dtype == at::kLong || dtype == at::kInt)) key_set_ = key_set_ | kBatched;
}

void Tracked::release_resources() {
  Wrapper::release_resources();
  aliases_.reset();
  plates_ = {};
  dependence_ = {};
}

at::Tensor Tracked::rewrap(at::Tensor other) const {
  const bool is_alias = share_memory(other, inner_unchecked());
  Dependence dependence = dependence_;
  if (!other.requires_grad()) dependence.paths().detach_all();
  at::Tensor result = make(std::move(other), plates_, std::move(dependence));
  if (is_alias) of(result)->join(*this);
  return result;
}

void Tracked::become(at::Tensor stacked, PlateSet plates) {
  plates_ = std::move(plates);
  const Appearance appearance = one_sample(stacked, plates_.size());
  reset(std::move(stacked), appearance);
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
