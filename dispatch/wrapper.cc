#include "aleator/dispatch/wrapper.h"

#include "aleator/dispatch/internal/transforms.h"
#include "aleator/dispatch/mode.h"

namespace aleator {
namespace {

const at::Tensor& wrappable(const WrapperType& type, const at::Tensor& inner) {
  TORCH_CHECK(inner.defined(), type.name(), ": cannot wrap an undefined tensor");
  // torch reads these kinds through casts that no dispatch key can intercept.
  constexpr c10::DispatchKeySet kOdd =
      c10::sparse_ks | c10::sparse_csr_ks | c10::mkldnn_ks |
      c10::DispatchKeySet({c10::DispatchKey::Quantized, c10::DispatchKey::NestedTensor});
  TORCH_CHECK((inner.key_set() & kOdd).empty(), type.name(),
              ": cannot wrap a sparse, quantized, nested or mkldnn tensor; make it an ",
              "ordinary dense one first");
  return inner;
}

// Besides ours, the keys that torch reads as properties, as in `is_conj()` and `is_inference()`. No
// call gets as far as them.
c10::DispatchKeySet keys_around(const at::Tensor& inner) {
  constexpr c10::DispatchKeySet kProperties =
      c10::DispatchKeySet(c10::DispatchKeySet::RAW, c10::full_backend_mask) |
      c10::autograd_dispatch_keyset_with_ADInplaceOrView |
      c10::DispatchKeySet(
          {c10::DispatchKey::Dense, c10::DispatchKey::Conjugate, c10::DispatchKey::Negative});
  const c10::DispatchKeySet keys = (inner.key_set() & kProperties).add(internal::kKey);
  if (C10_LIKELY(!internal::belongs_to_transform(inner))) return keys;
  internal::install_hook_above_transforms();
  return keys.add(internal::kKeyAboveTransforms);
}

// TensorImpl's usual constructors allocate a version counter that we would drop at once, a sixth of
// the cost of wrapping. The one for views does not, but wants a storage. This lends it one.
c10::Storage borrowed_storage() {
  static c10::StorageImpl* const storage = [] {
    internal::install_hook();
    return c10::Storage(c10::Storage::use_byte_size_t(), 0, at::DataPtr(nullptr, at::kCPU))
        .unsafeReleaseStorageImpl();
  }();
  return c10::intrusive_ptr<c10::StorageImpl>::reclaim(storage);
}

Appearance appearance_of(const at::Tensor& tensor) {
  return {tensor.sizes(), tensor.strides(), tensor.storage_offset(), tensor.dtype()};
}

}  // namespace

WrapperType::WrapperType(std::string name, int priority)
    : name_(std::move(name)), priority_(priority) {
  messages_.custom_data_ptr_error_msg_ = messages_.custom_storage_error_msg_ =
      c10::str("data_ptr: a ", name_,
               " tensor has no memory of its own; unwrap or unpack it to look at it, or compute "
               "with it under deterministic()");
}

Wrapper::Wrapper(const WrapperType& type, at::Tensor inner)
    : Wrapper(type, std::move(inner), appearance_of(wrappable(type, inner))) {}

Wrapper::Wrapper(const WrapperType& type, at::Tensor&& inner, const Appearance& appearance)
    : SeeThrough(ImplType::VIEW, borrowed_storage(), {}, appearance.dtype), type_(&type) {
  (void)storage_.unsafeReleaseStorageImpl();
  wrappable(type, inner);
  inner_ = std::move(inner);
  device_opt_ = inner_.device();
  set_storage_access_should_throw();
  show(appearance);
  extra_meta_.reset(&type.messages_);
}

Wrapper::~Wrapper() {
  if (extra_meta_.get() == &type_->messages_) std::ignore = extra_meta_.release();
}

void Wrapper::show(const Appearance& appearance) {
  key_set_ = keys_around(inner_);
  data_type_ = appearance.dtype;
  sizes_and_strides_.set_sizes(appearance.sizes);
  sizes_and_strides_.set_strides(appearance.strides);
  storage_offset_ = appearance.storage_offset;
  refresh_numel();
  refresh_contiguous();
  // So that a custom Function notices a write to a tensor that it saved.
  version_counter_ = inner_.unsafeGetTensorImpl()->version_counter();
}

void Wrapper::reset(at::Tensor inner, const Appearance& appearance) {
  inner_ = std::move(inner);
  show(appearance);
  if (inner_.requires_grad()) {
    mirror_autograd();
  } else {
    set_autograd_meta(nullptr);
  }
}

bool Wrapper::hides(const WrapperType& type) const {
  for (const Wrapper* layer = of(inner_); layer != nullptr; layer = of(layer->inner_)) {
    if (layer->type_ == &type) return true;
  }
  return false;
}

c10::intrusive_ptr<c10::TensorImpl> Wrapper::shallow_copy_and_detach(
    const c10::VariableVersion& version, bool allow_changes) const {
  const internal::ModesVisible no_modes(nullptr);
  if (is_deferred()) const_cast<Wrapper*>(this)->compute_inner();
  c10::intrusive_ptr<TensorImpl> copy =
      rewrap(at::Tensor(inner_.getIntrusivePtr()->shallow_copy_and_detach(version, allow_changes)))
          .unsafeReleaseIntrusivePtr();
  copy->set_allow_tensor_metadata_change(allow_changes);
  return copy;
}

c10::intrusive_ptr<c10::TensorImpl> Wrapper::shallow_copy_and_detach(c10::VariableVersion&& version,
                                                                     bool allow_changes) const {
  return shallow_copy_and_detach(std::as_const(version), allow_changes);
}

void Wrapper::release_resources() {
  TensorImpl::release_resources();
  inner_.reset();
}

void Wrapper::adopt_custom_function() {
  TORCH_CHECK(false, "a custom autograd Function was applied to a ", type_->name(),
              " tensor, which would lose its gradient; apply it to the unwrapped tensor");
}

}  // namespace aleator
