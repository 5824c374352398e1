// The memory that a recorded step reads and writes where it lies: parameters, buffers and data.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>

namespace aleator::internal {

using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

// A tensor, and how it lay in its storage when it was seen.
struct Holder {
  explicit Holder(const at::Tensor& seen);
  // Whether it still lives, and lies in this storage as it did.
  bool lies_in(const c10::Storage& storage) const;

  WeakTensor tensor;
  c10::DimVector sizes;
  c10::DimVector strides;
  int64_t offset;
  bool requires_grad;
};

// One storage.
class Outside {
 public:
  // `holders` are the tensors on it.
  Outside(at::Tensor whole, std::vector<Holder> holders, bool is_written);

  // A vector over all of it.
  const at::Tensor& whole() const { return whole_; }
  bool is_written() const { return is_written_; }
  // Whether a tensor that was seen on it is gone or has moved, for good.
  bool is_stale() const;
  // Whether each tensor that was seen on it still requires grad as it did.
  bool is_as_recorded() const;
  // Bumps the version of each of those tensors, so that autograd notices a write.
  void bump_versions() const;
  // The sum of those versions.
  int64_t version() const;

 private:
  at::Tensor whole_;
  const void* data_;
  std::vector<Holder> holders_;
  bool is_written_;
};

// A plain tensor on this storage, made without a call.
at::Tensor tensor_on(c10::Storage storage, at::ScalarType dtype, at::IntArrayRef sizes,
                     at::IntArrayRef strides, int64_t offset);
// Of all its bytes.
int64_t checksum_of(const c10::Storage& storage);

}  // namespace aleator::internal
