#include "aleator/wrapper/packed/internal/unpacked_call.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/scalar_tensor.h>
#include <absl/container/flat_hash_set.h>

#include <numeric>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/wrapper/packed/internal/packed_impl.h"

namespace aleator::internal {
namespace {

using Names = absl::flat_hash_set<std::string_view>;

const Names& joins() {
  static const Names kJoins = {"aten::cat",         "aten::column_stack", "aten::concat",
                               "aten::concatenate", "aten::dstack",       "aten::hstack",
                               "aten::row_stack",   "aten::stack",        "aten::vstack"};
  return kJoins;
}

// What is stored as it is must fit before uint8 has wrapped it around.
void check_stored_values(const Call& call, int64_t bits) {
  static const Names kStores = {"aten::_foreach_copy_", "aten::copy_",     "aten::fill_",
                                "aten::full",           "aten::full_like", "aten::index_fill_",
                                "aten::masked_fill_",   "aten::scatter_"};
  if (!kStores.contains(call.name()) && !joins().contains(call.name())) return;
  for (const char* name : {"src", "value", "fill_value", "tensors"}) {
    const std::optional<int> index = call.schema().argumentIndexWithName(name);
    if (!index) continue;
    c10::IValue value = call.arguments()[*index];
    if (value.isScalar())
      value = at::scalar_tensor(value.toScalar(), at::device(at::kCPU).dtype(at::kDouble));
    for_each_tensor(value, [&](const at::Tensor& stored) {
      if (stored.scalar_type() != at::kByte) fitting(stored, bits, call.name());
    });
  }
}

// The width that the result keeps, or 0 if it is plain.
int64_t kept_width(const Call& call) {
  static const Names kKeeps = {"aten::clone",          "aten::contiguous",   "aten::empty_like",
                               "aten::flatten",        "aten::full_like",    "aten::gather",
                               "aten::index",          "aten::index_select", "aten::masked_select",
                               "aten::ones_like",      "aten::randint_like", "aten::ravel",
                               "aten::reshape",        "aten::reshape_as",   "aten::take",
                               "aten::take_along_dim", "aten::zeros_like"};
  if (call.schema().is_mutable()) return 0;
  if (!joins().contains(call.name()) && !kKeeps.contains(call.name())) return 0;
  int64_t widest = 0;
  bool all = true;
  for_each_tensor(call.arguments()[0], [&](const at::Tensor& t) {
    all &= Packed::of(t) != nullptr;
    if (all) widest = std::max(widest, Packed::of(t)->bits());
  });
  return all ? widest : 0;
}

bool may_repeat_elements(const at::Tensor& t) {
  if (t.is_non_overlapping_and_dense()) return false;
  c10::DimVector order(t.dim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t dim) { return t.stride(dim); });
  int64_t reach = 0;
  for (const int64_t dim : order) {
    if (t.size(dim) > 1 && t.stride(dim) <= reach) return true;
    reach += (t.size(dim) - 1) * t.stride(dim);
  }
  return false;
}

bool share_elements(const at::Tensor& a, const at::Tensor& b) {
  const Packed* x = Packed::of(a);
  const Packed* y = Packed::of(b);
  return x->bits() == y->bits() && x->inner().is_set_to(y->inner());
}

class UnpackedCall {
 public:
  explicit UnpackedCall(const Call& call) : call_(call) {
    for (size_t i = 0; i < call.arguments().size(); ++i) {
      for_each_tensor(call.arguments()[i], [&](const at::Tensor& t) {
        if (Packed::of(t) != nullptr) uses_.push_back({t, {}, call.writes(i)});
      });
    }
  }

  Values run() {
    const auto written = [](const Copy& use) { return use.written; };
    const auto repeats = [](const Copy& use) {
      return use.written && may_repeat_elements(use.packed);
    };
    const int64_t bits = kept_width(call_);
    Values results =
        attempt(std::ranges::count_if(uses_, written) > 1 || std::ranges::any_of(uses_, repeats));
    if (bits != 0) return map_tensors(results, [&](const at::Tensor& t) { return keep(t, bits); });
    // Some operators return views that their schemas do not declare.
    bool lost = false;
    for_each_tensor(results, [&](const at::Tensor& t) { lost |= !restore(t).defined(); });
    if (lost) results = attempt(/*in_place=*/true);
    write_back();
    return map_tensors(results, [&](const at::Tensor& t) { return restore(t); });
  }

 private:
  struct Copy {
    at::Tensor packed;
    at::Tensor plain;
    bool written;
  };

  // In place, the arguments keep their layouts and overlap as they do in the bytes, at the price of
  // unpacking the gaps in them.
  Values attempt(bool in_place) {
    copies_.clear();
    for (Copy& use : uses_) {
      if (use.written) check_stored_values(call_, Packed::of(use.packed)->bits());
      if (in_place && use.packed.numel() > 0) {
        use.plain = view_of_span(use);
      } else {
        use.plain = Packed::of(use.packed)->read();
        copies_.push_back(use);
      }
    }
    auto next = uses_.begin();
    return call_.run(map_tensors(call_.arguments(), [&](const at::Tensor& t) {
      return Packed::of(t) != nullptr ? (next++)->plain : t;
    }));
  }

  at::Tensor view_of_span(const Copy& use) {
    const Packed& packed = *Packed::of(use.packed);
    auto span = std::ranges::find_if(copies_, [&](const Copy& copy) {
      return copy.packed.numel() > 0 && share_elements(copy.packed, use.packed);
    });
    if (span == copies_.end()) {
      int64_t begin = packed.capacity();
      int64_t end = 0;
      for (const Copy& other : uses_) {
        const at::Tensor& t = other.packed;
        if (t.numel() == 0 || !share_elements(t, use.packed)) continue;
        begin = std::min(begin, t.storage_offset());
        end = std::max(end, static_cast<int64_t>(at::detail::computeStorageNbytes(
                                t.sizes(), t.strides(), 1, t.storage_offset())));
      }
      const at::Tensor all = Packed::over(packed.inner(), packed.bits(), {end - begin}, {1}, begin);
      span = copies_.insert(span, {all, Packed::of(all)->read(), false});
    }
    span->written |= use.written;
    return span->plain.as_strided(packed.sizes(), packed.strides(),
                                  packed.storage_offset() - span->packed.storage_offset());
  }

  void write_back() const {
    for (const Copy& use : uses_) {
      TORCH_CHECK(!use.written || use.plain.sizes() == use.packed.sizes(), call_.name(),
                  ": a packed tensor cannot be resized from ", use.packed.sizes(), " to ",
                  use.plain.sizes(), "; make one of the result's shape");
    }
    for (const Copy& copy : copies_) {
      if (copy.written) fitting(copy.plain, Packed::of(copy.packed)->bits(), call_.name());
    }
    for (const Copy& copy : copies_) {
      if (copy.written) Packed::of(copy.packed)->write(copy.plain);
    }
  }

  at::Tensor keep(const at::Tensor& result, int64_t bits) const {
    if (result.scalar_type() != at::kByte || !is_in_memory(result)) return result;
    check_stored_values(call_, bits);
    return Packed::copy_of(traits_of(call_.op()).uninitialized ? result.zero_() : result, bits,
                           call_.name());
  }

  // The packed tensor that `result` stands for, if any. Undefined if it views a copy that is not
  // laid out like the bytes.
  at::Tensor restore(const at::Tensor& result) const {
    if (!is_in_memory(result)) return result;
    const std::optional<int> format = call_.schema().argumentIndexWithName("memory_format");
    const bool asks_for_layout = format && !call_.arguments()[*format].isNone();
    for (const Copy& use : uses_) {
      if (!result.is_same(use.plain)) continue;
      if (use.written || !asks_for_layout || result.strides() == use.packed.strides())
        return use.packed;
    }
    for (const Copy& copy : copies_) {
      if (!result.is_alias_of(copy.plain)) continue;
      TORCH_CHECK(result.scalar_type() == at::kByte && !result.is_neg(), call_.name(),
                  ": packed elements cannot be viewed as another type; use to(dtype), or unpack");
      if (!copy.packed.is_non_overlapping_and_dense())
        return call_.schema().is_mutable() ? result : at::Tensor();
      const Packed& packed = *Packed::of(copy.packed);
      return Packed::over(packed.inner(), packed.bits(), result.sizes(), result.strides(),
                          packed.storage_offset() + result.storage_offset());
    }
    return result;
  }

  const Call& call_;
  // Each packed argument, with what the operator gets in its place.
  std::vector<Copy> uses_;
  // What was unpacked.
  std::vector<Copy> copies_;
};

}  // namespace

Values run_unpacked(const Call& call) { return UnpackedCall(call).run(); }

}  // namespace aleator::internal
