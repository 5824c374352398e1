#include "aleator/dispatch/program/internal/native/view.h"

#include <c10/util/strides.h>

#include <ranges>

#include "aleator/dispatch/internal/memory.h"

namespace aleator::internal {

bool View::is_contiguous() const { return has_strides(c10::contiguous_strides(sizes)); }

bool View::has_strides(at::IntArrayRef others) const {
  for (int64_t i = 0; i < dim(); ++i) {
    if (sizes[i] != 1 && strides[i] != others[i]) return false;
  }
  return true;
}

bool View::is_dense() const {
  const c10::DimVector order = memory_order(strides);
  int64_t expected = 1;
  for (const int64_t i : std::views::reverse(order)) {
    if (sizes[i] != 1 && strides[i] != expected) return false;
    expected *= sizes[i];
  }
  return true;
}

View View::expanded(at::IntArrayRef shape) const {
  View all{buffer, offset, c10::DimVector(shape), c10::DimVector(shape.size(), 0), dtype};
  for (int64_t i = 1; i <= dim(); ++i) {
    if (sizes.end()[-i] != 1) all.strides.end()[-i] = strides.end()[-i];
  }
  return all;
}

View View::unsqueezed(int64_t dim) const {
  View view = *this;
  view.sizes.insert(view.sizes.begin() + dim, 1);
  view.strides.insert(view.strides.begin() + dim, 0);
  return view;
}

View View::narrowed(int64_t dim, int64_t start, int64_t length) const {
  View view = *this;
  view.offset += start * strides[dim];
  view.sizes[dim] = length;
  return view;
}

View View::transposed(int64_t first, int64_t second) const {
  View view = *this;
  std::swap(view.sizes[first], view.sizes[second]);
  std::swap(view.strides[first], view.strides[second]);
  return view;
}

View View::reshaped(at::IntArrayRef shape) const {
  View view{buffer, offset, c10::DimVector(shape), c10::contiguous_strides(shape), dtype};
  if (is_contiguous()) return view;
  for (int64_t own = 0, i = 0; i < view.dim(); ++i) {
    while (shape[i] != 1 && sizes[own] == 1) ++own;
    view.strides[i] = shape[i] == 1 ? 0 : strides[own++];
  }
  return view;
}

}  // namespace aleator::internal
