#include <ATen/InferSize.h>
#include <ATen/TensorUtils.h>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/float64/array.h"
#include "aleator/dispatch/program/internal/float64/operators.h"

namespace aleator::internal::float64 {
namespace {

// The sizes, strides and offset of a view under construction.
class View {
 public:
  explicit View(const at::Tensor& base)
      : base_(base),
        shape_(base.sizes().vec()),
        strides_(base.strides().vec()),
        offset_(base.storage_offset()) {}

  at::Tensor tensor() const { return base_.as_strided(shape_, strides_, offset_); }

  View& permute(const Shape& order) {
    Shape shape;
    Shape strides;
    std::vector<bool> taken(shape_.size() + 1);
    for (const int64_t given : order) {
      const int64_t dim = dimension(given, base_.dim());
      TORCH_CHECK(order.size() == shape_.size() && !taken[dim],
                  "Float64Backend: ", at::IntArrayRef(order),
                  " is not a permutation of the dimensions");
      taken[dim] = true;
      shape.push_back(shape_[dim]);
      strides.push_back(strides_[dim]);
    }
    shape_ = shape;
    strides_ = strides;
    return *this;
  }

  View& transpose(int64_t a, int64_t b) {
    a = dimension(a, base_.dim());
    b = dimension(b, base_.dim());
    if (a != b) {
      std::swap(shape_[a], shape_[b]);
      std::swap(strides_[a], strides_[b]);
    }
    return *this;
  }

  View& expand(Shape target) {
    for (size_t i = 1; i <= std::min(shape_.size(), target.size()); ++i) {
      if (target[target.size() - i] == -1) target[target.size() - i] = shape_[shape_.size() - i];
    }
    strides_ = repeating(shape_, strides_, target);
    shape_ = std::move(target);
    return *this;
  }

  View& unsqueeze(int64_t dim) {
    dim = dimension(dim, base_.dim() + 1);
    shape_.insert(shape_.begin() + dim, 1);
    strides_.insert(strides_.begin() + dim, 1);
    return *this;
  }

  View& select(int64_t dim, int64_t index) {
    dim = dimension(dim, base_.dim());
    TORCH_CHECK_INDEX(base_.dim() > 0 && index >= -shape_[dim] && index < shape_[dim],
                      "Float64Backend: the index ", index, " is out of range");
    offset_ += (index < 0 ? index + shape_[dim] : index) * strides_[dim];
    shape_.erase(shape_.begin() + dim);
    strides_.erase(strides_.begin() + dim);
    return *this;
  }

  View& slice(int64_t dim, const c10::IValue& start, const c10::IValue& end, int64_t step) {
    TORCH_CHECK(base_.dim() > 0 && step > 0,
                "Float64Backend: a slice needs a dimension and a positive step");
    dim = dimension(dim, base_.dim());
    const int64_t size = shape_[dim];
    const auto place = [&](const c10::IValue& given, int64_t otherwise) {
      const int64_t index = given.isNone() ? otherwise : given.toInt();
      return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
    };
    const int64_t first = place(start, 0);
    const int64_t length = place(end, size) - first;
    shape_[dim] = length > 0 ? (length - 1) / step + 1 : 0;
    offset_ += first * strides_[dim];
    strides_[dim] *= std::min(step, std::max<int64_t>(size, 1));
    return *this;
  }

 private:
  at::Tensor base_;
  Shape shape_;
  Shape strides_;
  int64_t offset_;
};

at::Tensor reshaped(const at::Tensor& self, const Shape& wanted, bool may_copy) {
  const Shape shape = at::infer_size(wanted, self.numel());
  // By torch's rule, since a program must get a view exactly where torch gave one.
  if (const auto strides = at::detail::computeStride(self.sizes(), self.strides(), shape)) {
    return self.as_strided(shape, *strides);
  }
  TORCH_CHECK(may_copy, "Float64Backend: these strides allow no such view; use reshape");
  return tensor_of({shape, read(self).data}, self.scalar_type());
}

}  // namespace

std::optional<c10::IValue> view(const Call& call) {
  const std::string_view name = aten_name(call);
  const c10::ArrayRef<c10::IValue> given = call.arguments();
  if (given.empty() || !given[0].isTensor()) return std::nullopt;
  const at::Tensor& self = given[0].toTensor();
  if (name == "resolve_conj" || name == "resolve_neg" || name == "lift_fresh" ||
      (name == "detach_" && !self.requires_grad()))
    return self;
  if (name == "detach" || name == "alias") return View(self).tensor();
  if (name == "t" && self.dim() <= 2) return View(self).transpose(0, -1).tensor();
  if (name == "numpy_T" && self.dim() <= 2) return View(self).transpose(0, -1).tensor();
  if (name == "mT" && self.dim() >= 2) return View(self).transpose(-2, -1).tensor();
  if (name == "transpose") return View(self).transpose(given[1].toInt(), given[2].toInt()).tensor();
  if (name == "permute") return View(self).permute(given[1].toIntVector()).tensor();
  if (name == "expand" || name == "broadcast_to")
    return View(self).expand(given[1].toIntVector()).tensor();
  if (name == "unsqueeze") return View(self).unsqueeze(given[1].toInt()).tensor();
  if (name == "select") return View(self).select(given[1].toInt(), given[2].toInt()).tensor();
  if (name == "slice")
    return View(self).slice(given[1].toInt(), given[2], given[3], given[4].toInt()).tensor();
  if ((name == "view" || name == "reshape") && given[1].isList()) {
    return reshaped(self, given[1].toIntVector(), name == "reshape");
  }
  if (name == "contiguous" && given[1].toMemoryFormat() == at::MemoryFormat::Contiguous) {
    return self.is_contiguous() ? self : tensor_of(read(self), self.scalar_type());
  }
  return std::nullopt;
}

}  // namespace aleator::internal::float64
