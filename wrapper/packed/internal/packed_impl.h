// The state behind a packed tensor. Its inner tensor is the bytes, and its sizes, strides and
// offset count elements in them, as a plain tensor's do in its storage.
#pragma once

#include <string_view>

#include "aleator/dispatch/wrapper.h"
#include "aleator/wrapper/packed/internal/bit_stream.h"

namespace aleator::internal {

const WrapperType& packed_type();

class Packed final : public Wrapper {
 public:
  Packed(at::Tensor bytes, int64_t bits, const Appearance& appearance);

  static at::Tensor over(const at::Tensor& bytes, int64_t bits, at::IntArrayRef sizes,
                         at::IntArrayRef strides, int64_t offset = 0);
  // With bytes of its own, and the layout that `values.clone()` would have.
  static at::Tensor copy_of(const at::Tensor& values, int64_t bits, std::string_view operation);
  // Null unless the outermost wrapper of `tensor` is a packed one.
  static Packed* of(const at::TensorBase& tensor) {
    return dynamic_cast<Packed*>(Wrapper::of(tensor));
  }

  int64_t bits() const { return bits_; }
  // How many elements the bytes have room for.
  int64_t capacity() const { return inner().numel() * 8 / bits_; }

  // Plain uint8, laid out as a clone.
  at::Tensor read() const;
  // `values` is plain uint8 of this shape, and has passed `fitting`.
  void write(const at::Tensor& values) const;
  // Likewise for the elements at these int64 offsets, which must be this tensor's. CPU only.
  at::Tensor read_at(const at::Tensor& offsets) const;
  void write_at(const at::Tensor& offsets, const at::Tensor& values) const;

  // A meta tensor with this layout, on which torch can work out a view.
  at::Tensor layout() const;
  at::Tensor view_as(const at::Tensor& layout) const;
  void become(const at::Tensor& layout);

  at::Tensor rewrap(at::Tensor other) const override;
  at::Tensor values() const override { return read(); }
  bool can_take(const at::Tensor& other) const override { return is_described_as(other); }
  c10::intrusive_ptr<Description> describe() const override;

 private:
  BitStream stream() const;

  int64_t bits_;
};

// `values` as uint8. Throws unless each is a whole number below 2^bits.
at::Tensor fitting(const at::Tensor& values, int64_t bits, std::string_view operation);

// Throws if the shape or the width is impossible.
int64_t byte_count(at::IntArrayRef shape, int64_t bits, std::string_view operation);

// False on a device, and while a compiled step is recorded, which sees only torch's operators.
bool can_use_pointers(const c10::TensorImpl& t);

// Whether it is an ordinary dense tensor with values, on any device.
bool is_in_memory(const at::Tensor& t);

}  // namespace aleator::internal
