#include "aleator/wrapper/packed/internal/packed_impl.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/zeros.h>
#include <c10/util/safe_numerics.h>

#include <numeric>

#include "aleator/dispatch/internal/beneath_autograd.h"
#include "aleator/wrapper/packed/internal/bit_planes.h"

namespace aleator::internal {
namespace {

// Not through the dispatcher, where a mode or a transform could give something else.
at::Tensor dense_like(const c10::TensorImpl& like) {
  const at::IntArrayRef sizes = like.sizes();
  const c10::DimVector strides =
      like.is_non_overlapping_and_dense()
          ? c10::DimVector(like.strides())
          : c10::DimVector(at::infer_dense_strides(sizes, like.strides()));
  if (like.is_cpu()) return at::detail::empty_strided_cpu(sizes, strides, at::kByte);
  return at::empty_strided(sizes, strides, at::device(like.device()).dtype(at::kByte));
}

// Calls visit(offset, stride, count, place) for each run of the view's elements, in the order in
// which `dense` holds them, from `place` on.
template <class Visit>
void for_each_run(const c10::TensorImpl& view, const at::Tensor& dense, Visit visit) {
  if (view.numel() == 0) return;
  c10::DimVector order(view.dim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t dim) { return dense.stride(dim); });
  struct Loop {
    int64_t size, stride, index;
  };
  c10::SmallVector<Loop, 4> loops;
  for (const int64_t dim : order) {
    if (view.size(dim) == 1) continue;
    if (!loops.empty() && view.stride(dim) == loops.back().size * loops.back().stride) {
      loops.back().size *= view.size(dim);
    } else {
      loops.push_back({view.size(dim), view.stride(dim), 0});
    }
  }
  if (loops.empty()) loops.push_back({1, 1, 0});
  int64_t offset = view.storage_offset();
  for (int64_t place = 0; place < view.numel(); place += loops[0].size) {
    visit(offset, loops[0].stride, loops[0].size, place);
    for (auto* loop = loops.begin() + 1; loop != loops.end(); ++loop) {
      offset += loop->stride;
      if (++loop->index < loop->size) break;
      offset -= loop->stride * std::exchange(loop->index, 0);
    }
  }
}

[[noreturn]] void refuse_values(const at::Tensor& values, int64_t bits,
                                std::string_view operation) {
  const at::Tensor all = values.to(at::kDouble).flatten();
  const at::Tensor bad = all.masked_select(all.ne(all.floor().clamp(0, (1 << bits) - 1)));
  TORCH_CHECK(false, operation, ": the value ", bad[0].item<double>(), " does not fit in ", bits,
              " bits, which hold the whole numbers from 0 to ", (1 << bits) - 1,
              "; clamp it, or use more bits");
}

// Throws unless each value fits in a byte. Whether it fits in `bits` is for the caller to check.
at::Tensor as_bytes(const at::Tensor& values, int64_t bits, std::string_view operation) {
  TORCH_CHECK(!values.is_complex(), operation, ": complex values cannot be packed; take real()");
  if (values.scalar_type() == at::kByte) return values;
  if (values.scalar_type() == at::kBool) return values.view(at::kByte);
  at::Tensor bytes = values.to(at::kByte);
  if (!bytes.to(values.scalar_type()).equal(values)) refuse_values(values, bits, operation);
  return bytes;
}

class Width final : public Description {
 public:
  explicit Width(int64_t bits) : bits_(bits) {}
  std::vector<Property> properties() const override { return {{"bits", {std::to_string(bits_)}}}; }

 private:
  int64_t bits_;
};

}  // namespace

bool can_use_pointers(const c10::TensorImpl& t) {
  return t.is_cpu() && BeneathAutograd::handler() == nullptr;
}

bool is_in_memory(const at::Tensor& t) {
  return !t.is_meta() && t.layout() == at::kStrided && !t.is_quantized() && !t.is_nested() &&
         Wrapper::of(t) == nullptr &&
         !t.key_set().has_any(c10::python_ks | c10::functorch_transforms_ks) && t.has_storage();
}

int64_t byte_count(at::IntArrayRef shape, int64_t bits, std::string_view operation) {
  TORCH_CHECK(bits >= 1 && bits <= 7, operation, ": bits must be from 1 to 7, but is ", bits);
  // An empty shape's strides must not overflow either.
  int64_t room = 8;
  for (const int64_t size : shape) {
    TORCH_CHECK(size >= 0 && !c10::mul_overflows(room, std::max<int64_t>(size, 1), &room),
                operation, ": the shape ", shape, " has a negative size, or too many elements");
  }
  return (c10::multiply_integers(shape) * bits + 7) / 8;
}

at::Tensor fitting(const at::Tensor& values, int64_t bits, std::string_view operation) {
  at::Tensor bytes = as_bytes(values, bits, operation);
  if (bytes.numel() > 0 && bytes.max().ge(1 << bits)._is_any_true().item<bool>())
    refuse_values(values, bits, operation);
  return bytes;
}

Packed::Packed(at::Tensor bytes, int64_t bits, const Appearance& appearance)
    : Wrapper(packed_type(), std::move(bytes), appearance), bits_(bits) {}

at::Tensor Packed::over(const at::Tensor& bytes, int64_t bits, at::IntArrayRef sizes,
                        at::IntArrayRef strides, int64_t offset) {
  // Its own alias, so that `set_data` of one view leaves the others alone.
  return make<Packed>(bytes.tensor_data(), bits,
                      Appearance{sizes, strides, offset, caffe2::TypeMeta::Make<uint8_t>()});
}

at::Tensor Packed::copy_of(const at::Tensor& values, int64_t bits, std::string_view operation) {
  TORCH_CHECK(is_in_memory(values), operation,
              ": only an ordinary dense tensor with values can be packed; make it one first");
  const int64_t count = byte_count(values.sizes(), bits, operation);
  if (!can_use_pointers(*values.unsafeGetTensorImpl())) {
    const at::Tensor fitted = fitting(values, bits, operation);
    at::Tensor packed = over(at::zeros(count, fitted.options()), bits, values.sizes(),
                             dense_like(*values.unsafeGetTensorImpl()).strides());
    of(packed)->write(fitted);
    return packed;
  }
  at::Tensor dense = as_bytes(values, bits, operation).resolve_neg();
  if (!dense.is_non_overlapping_and_dense()) dense = dense.clone();
  at::Tensor bytes = at::detail::empty_cpu({count}, at::kByte);
  auto* data = bytes.mutable_data_ptr<uint8_t>();
  // The last elements are merged into what is there.
  for (int64_t i = dense.numel() / 8 * bits; i < count; ++i) data[i] = 0;
  if (!BitStream(data, bits).write(0, dense.numel(), dense.const_data_ptr<uint8_t>())) {
    refuse_values(values, bits, operation);
  }
  return over(bytes, bits, dense.sizes(), dense.strides());
}

BitStream Packed::stream() const {
  TORCH_CHECK(
      std::cmp_less_equal(inner().storage_offset() + inner().numel(), inner().storage().nbytes()),
      "packed: the storage of its bytes was shrunk; leave it as it is");
  return {inner().mutable_data_ptr<uint8_t>(), bits_};
}

at::Tensor Packed::read() const {
  if (!can_use_pointers(*this))
    return dense_like(*this).copy_(BitPlanes(inner(), bits_, *this).read());
  const BitStream from = stream();
  at::Tensor values = dense_like(*this);
  auto* to = values.mutable_data_ptr<uint8_t>();
  for_each_run(*this, values, [&](int64_t offset, int64_t stride, int64_t count, int64_t place) {
    if (stride == 1) return from.read(offset, count, to + place);
    for (int64_t i = 0; i < count; ++i) to[place + i] = from.get(offset + i * stride);
  });
  return values;
}

void Packed::write(const at::Tensor& values) const {
  if (!can_use_pointers(*this)) return BitPlanes(inner(), bits_, *this).write(values);
  const BitStream to = stream();
  // A copy too if they are the bytes themselves.
  const bool usable = values.strides() == strides() && is_non_overlapping_and_dense() &&
                      !values.is_alias_of(inner());
  const at::Tensor dense = usable ? values : dense_like(*this).copy_(values);
  const auto* from = dense.const_data_ptr<uint8_t>();
  inner().unsafeGetTensorImpl()->bump_version();
  for_each_run(*this, dense, [&](int64_t offset, int64_t stride, int64_t count, int64_t place) {
    if (stride == 1) return void(to.write(offset, count, from + place));
    for (int64_t i = 0; i < count; ++i) to.set(offset + i * stride, from[place + i]);
  });
}

at::Tensor Packed::read_at(const at::Tensor& offsets) const {
  const BitStream from = stream();
  const at::Tensor places = offsets.contiguous();
  at::Tensor values = at::detail::empty_cpu(offsets.sizes(), at::kByte);
  const auto* place = places.const_data_ptr<int64_t>();
  std::transform(place, place + places.numel(), values.mutable_data_ptr<uint8_t>(),
                 [&](int64_t offset) { return from.get(offset); });
  return values;
}

void Packed::write_at(const at::Tensor& offsets, const at::Tensor& values) const {
  const BitStream to = stream();
  const at::Tensor places = offsets.contiguous();
  const at::Tensor dense = values.clone(at::MemoryFormat::Contiguous);
  const auto* place = places.const_data_ptr<int64_t>();
  const auto* from = dense.const_data_ptr<uint8_t>();
  inner().unsafeGetTensorImpl()->bump_version();
  for (int64_t i = 0; i < places.numel(); ++i) to.set(place[i], from[i]);
}

at::Tensor Packed::layout() const {
  at::Tensor meta = at::detail::empty_meta({capacity()}, at::kByte);
  meta.unsafeGetTensorImpl()->set_sizes_and_strides(sizes(), strides(), storage_offset());
  return meta;
}

at::Tensor Packed::view_as(const at::Tensor& layout) const {
  const size_t needed = at::detail::computeStorageNbytes(layout.sizes(), layout.strides(), 1,
                                                         layout.storage_offset());
  TORCH_CHECK(layout.numel() == 0 || std::cmp_less_equal(needed, capacity()),
              "as_strided: the view reaches past the ", capacity(),
              " elements of the packed bytes; use smaller sizes or strides");
  return over(inner(), bits_, layout.sizes(), layout.strides(), layout.storage_offset());
}

void Packed::become(const at::Tensor& layout) {
  const at::Tensor view = view_as(layout);
  reset(inner(), {view.sizes(), view.strides(), view.storage_offset(), view.dtype()});
}

at::Tensor Packed::rewrap(at::Tensor other) const {
  return over(other, bits_, sizes(), strides(), storage_offset());
}

c10::intrusive_ptr<Description> Packed::describe() const {
  return c10::make_intrusive<Width>(bits_);
}

}  // namespace aleator::internal
