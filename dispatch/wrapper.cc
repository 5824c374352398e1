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

}  // namespace

WrapperType::WrapperType(std::string name, int priority, std::string way_out)
    : name_(std::move(name)), priority_(priority), way_out_(std::move(way_out)) {
  messages_.custom_data_ptr_error_msg_ = messages_.custom_storage_error_msg_ =
      c10::str("data_ptr: a ", name_, " tensor has no memory of its own; ", way_out_);
}

Wrapper::Wrapper(const WrapperType& type, at::Tensor inner)
    : Wrapper(type, std::move(inner), Appearance::of(wrappable(type, inner))) {
  is_transparent_ = true;
}

Wrapper::Wrapper(const WrapperType& type, at::Tensor&& inner, const Appearance& appearance)
    : SeeThrough(ImplType::VIEW, borrowed_storage(), {}, appearance.dtype), type_(&type) {
  (void)storage_.unsafeReleaseStorageImpl();
  wrappable(type, inner);
  inner_ = std::move(inner);
  set_storage_access_should_throw();
  show(appearance);
  extra_meta_.reset(&type.messages_);
}

Wrapper::~Wrapper() {
  if (extra_meta_.get() == &type_->messages_) std::ignore = extra_meta_.release();
}

void Wrapper::show(const Appearance& appearance) {
  key_set_ = keys_around(inner_);
  device_opt_ = inner_.device();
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
  unrounded.reset();
  show(appearance);
  is_transparent_ = is_transparent_ && sizes() == inner_.sizes() && dtype() == inner_.dtype();
  if (is_transparent_) {
    share_autograd();
  } else if (inner_.requires_grad()) {
    mirror_autograd();
  } else {
    set_autograd_meta(nullptr);
  }
}

bool Wrapper::hides(const WrapperType& type) const {
  return std::ranges::any_of(parts(), [&](const at::Tensor& part) {
    const Wrapper* layer = of(part);
    return layer != nullptr && (layer->type_ == &type || layer->hides(type));
  });
}

bool Wrapper::is_described_as(const at::Tensor& other) const {
  const auto properties_of = [](const Wrapper& wrapper) {
    const c10::intrusive_ptr<Description> description = wrapper.describe();
    return description ? description->properties() : std::vector<Property>();
  };
  return of(other) != nullptr && of(other)->type_ == type_ &&
         properties_of(*of(other)) == properties_of(*this);
}

bool Wrapper::can_take(const at::Tensor& other) const {
  return is_transparent_ && (of(other) == nullptr || is_described_as(other));
}

// Each part stays the same tensor, since an optimiser or a module may hold it.
void Wrapper::shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& impl) {
  const ModesOff unseen;
  const at::Tensor other(impl);
  const c10::ArrayRef<at::Tensor> theirs = of(other) != nullptr ? of(other)->parts() : other;
  for (size_t i = 0; i < theirs.size(); ++i) parts()[i].set_data(theirs[i]);
  show(Appearance::of(other));
  if (autograd_meta() != nullptr) follow_autograd();
}

// `torch::save` reads a tensor through this.
const c10::Storage& Wrapper::storage() const {
  return is_transparent_ ? inner_.storage() : TensorImpl::storage();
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
  unrounded.reset();
}

void Wrapper::adopt_custom_function() {
  TORCH_CHECK(
      false, "a custom autograd Function returned a ", type_->name(),
      " tensor, which would lose its gradient; have it return a plain one: ", type_->way_out());
}

}  // namespace aleator
