#include "aleator/dispatch/program/internal/recording/outside.h"

#include <absl/hash/hash.h>

#include "aleator/dispatch/internal/memory.h"

namespace aleator::internal {

at::Tensor tensor_on(c10::Storage storage, at::ScalarType dtype, at::IntArrayRef sizes,
                     at::IntArrayRef strides, int64_t offset) {
  const c10::DispatchKeySet keys(at::device(storage.device()).dtype(dtype).computeDispatchKey());
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), keys, caffe2::TypeMeta::fromScalarType(dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

int64_t checksum_of(const c10::Storage& storage) {
  if (storage.device().is_meta()) return 0;
  if (storage.device().is_cpu()) {
    const std::string_view bytes(static_cast<const char*>(storage.data()), storage.nbytes());
    return static_cast<int64_t>(absl::HashOf(bytes));
  }
  // Weaker, but it copies nothing to the host.
  return tensor_on(storage, at::kByte, static_cast<int64_t>(storage.nbytes()), 1, 0)
      .sum()
      .item<int64_t>();
}

Holder::Holder(const at::Tensor& seen)
    : tensor(seen.getIntrusivePtr()),
      sizes(seen.sizes()),
      strides(seen.strides()),
      offset(seen.storage_offset()),
      requires_grad(seen.requires_grad()) {}

bool Holder::lies_in(const c10::Storage& storage) const {
  const auto now = tensor.lock();
  return now && now->unsafe_storage().is_alias_of(storage) &&
         now->sizes() == at::IntArrayRef(sizes) && now->strides() == at::IntArrayRef(strides) &&
         now->storage_offset() == offset;
}

Outside::Outside(at::Tensor whole, std::vector<Holder> holders, bool is_written)
    : whole_(std::move(whole)),
      data_(whole_.storage().data()),
      holders_(std::move(holders)),
      is_written_(is_written) {}

bool Outside::is_stale() const {
  const auto stays = [&](const Holder& holder) { return holder.lies_in(whole_.storage()); };
  return whole_.storage().data() != data_ || !has_its_memory(whole_) ||
         !std::ranges::all_of(holders_, stays);
}

bool Outside::is_as_recorded() const {
  return std::ranges::all_of(holders_, [](const Holder& holder) {
    const auto tensor = holder.tensor.lock();
    return tensor && tensor->requires_grad() == holder.requires_grad;
  });
}

void Outside::bump_versions() const {
  for (const Holder& holder : holders_) {
    const auto tensor = holder.tensor.lock();
    if (tensor && !tensor->is_inference()) tensor->bump_version();
  }
}

int64_t Outside::version() const {
  int64_t total = 0;
  for (const Holder& holder : holders_) {
    const auto tensor = holder.tensor.lock();
    if (tensor && !tensor->is_inference()) total += tensor->version_counter().current_version();
  }
  return total;
}

}  // namespace aleator::internal
