// Where every call on a packed tensor arrives.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros.h>
#include <absl/container/flat_hash_set.h>

#include "aleator/wrapper/packed/packed_impl.h"

namespace aleator::internal {
namespace {

using Names = absl::flat_hash_set<std::string_view>;

at::Tensor unpacked(const at::Tensor& t) {
  return Packed::of(t) != nullptr ? Packed::of(t)->read() : t;
}

// The first argument, if it is one packed tensor.
Packed* packed_self(const Call& call) {
  const c10::IValue& first = call.arguments()[0];
  return first.isTensor() ? Packed::of(first.toTensor()) : nullptr;
}

Values with_self(const Call& call, at::Tensor self) {
  Values arguments = map_tensors(call.arguments().slice(1), [&](const at::Tensor& t) {
    return Packed::of(t) != nullptr && call.name().ends_with("_as") ? Packed::of(t)->layout()
                                                                    : unpacked(t);
  });
  arguments.insert(arguments.begin(), std::move(self));
  return arguments;
}

// torch works the view out on a meta tensor. Nullopt if it needs a copy, or another dtype.
std::optional<Values> run_view(const Call& call, const Packed& self) {
  static const Names kMayMove = {"aten::to", "aten::pin_memory"};
  if (call.schema().arguments()[0].alias_info() == nullptr || kMayMove.contains(call.name()))
    return {};
  const at::Tensor layout = self.layout();
  const Values results = call.run(with_self(call, layout));
  bool views = true;
  for_each_tensor(results, [&](const at::Tensor& t) {
    views &= t.is_alias_of(layout) && t.dtype() == layout.dtype() && !t.is_neg();
  });
  if (!views) return {};
  return map_tensors(results, [&](const at::Tensor& t) {
    return t.is_same(layout) ? call.arguments()[0].toTensor() : self.view_as(t);
  });
}

// Where the elements that `select` takes from `self` lie, without unpacking the rest. Undefined if
// they are so many that unpacking is cheaper.
at::Tensor offsets_of(const Packed& self, c10::function_ref<at::Tensor(const at::Tensor&)> select) {
  constexpr int64_t kSparse = 32;
  const at::TensorOptions options = at::device(at::kCPU).dtype(at::kLong);
  const at::Tensor chosen = select(at::zeros({}, options.dtype(at::kByte)).expand(self.sizes()));
  if (chosen.numel() * kSparse >= self.numel() || !is_in_memory(chosen)) return {};
  at::Tensor offsets = at::zeros(chosen.sizes(), options).add_(self.storage_offset());
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    c10::DimVector strides(self.dim(), 0);
    strides[dim] = 1;
    offsets.add_(select(at::arange(self.size(dim), options).as_strided(self.sizes(), strides)),
                 self.stride(dim));
  }
  return offsets;
}

std::optional<Values> run_sparse_index(const Call& call, const Packed& self) {
  const bool assigns = call.name() == "aten::index_put_";
  if (!assigns && call.schema().is_mutable()) return {};
  if (!assigns && call.name() != "aten::index" && call.name() != "aten::index_select") return {};
  // The result of `index` takes after its argument's layout.
  if (!assigns && !std::ranges::is_sorted(self.strides(), std::greater())) return {};
  Values arguments = with_self(call, {});
  if (assigns && (arguments[3].toBool() || arguments[2].toTensor().scalar_type() != at::kByte))
    return {};
  const at::Tensor offsets = offsets_of(self, [&](const at::Tensor& t) {
    if (call.name() == "aten::index_select") {
      // Its own kernel would first make the whole tensor contiguous.
      const at::Tensor& index = arguments[2].toTensor();
      const int64_t dim = at::maybe_wrap_dim(arguments[1].toInt(), t.dim());
      if (index.dim() != 1 || t.dim() == 0) return t;
      c10::List<std::optional<at::Tensor>> indices;
      indices.resize(dim);
      indices.push_back(at::arange(t.size(dim), index.options()).index_select(0, index));
      return t.index(indices);
    }
    return t.index(arguments[1].toOptionalTensorList());
  });
  if (!offsets.defined()) return {};
  if (!assigns) return Values{Packed::copy_of(self.read_at(offsets), self.bits(), call.name())};
  const at::Tensor& values = arguments[2].toTensor();
  if (!is_in_memory(values) || !at::is_expandable_to(values.sizes(), offsets.sizes())) return {};
  self.write_at(offsets, fitting(values, self.bits(), call.name()).expand(offsets.sizes()));
  return Values{call.arguments()[0]};
}

// What is stored as it is must fit before uint8 has wrapped it around.
void check_stored_values(const Call& call, int64_t bits) {
  static const Names kStores = {"aten::copy_",       "aten::fill_",        "aten::full_like",
                                "aten::index_fill_", "aten::masked_fill_", "aten::scatter_"};
  if (!kStores.contains(call.name())) return;
  for (const char* name : {"src", "value", "fill_value"}) {
    const std::optional<int> index = call.schema().argumentIndexWithName(name);
    if (!index) continue;
    const c10::IValue& value = call.arguments()[*index];
    const at::Tensor stored =
        value.isTensor()
            ? value.toTensor()
            : at::scalar_tensor(value.toScalar(), at::device(at::kCPU).dtype(at::kDouble));
    if (stored.scalar_type() != at::kByte) fitting(stored, bits, call.name());
  }
}

// The width that the result keeps, or 0 if it is plain.
int64_t kept_width(const Call& call) {
  static const Names kJoins = {"aten::cat", "aten::concat", "aten::concatenate", "aten::stack"};
  static const Names kKeeps = {"aten::clone",          "aten::contiguous",   "aten::empty_like",
                               "aten::flatten",        "aten::full_like",    "aten::gather",
                               "aten::index",          "aten::index_select", "aten::masked_select",
                               "aten::ones_like",      "aten::randint_like", "aten::ravel",
                               "aten::reshape",        "aten::reshape_as",   "aten::take",
                               "aten::take_along_dim", "aten::zeros_like"};
  if (!kJoins.contains(call.name()) && !kKeeps.contains(call.name())) return 0;
  int64_t widest = 0;
  bool all = true;
  for_each_tensor(call.arguments()[0], [&](const at::Tensor& t) {
    all &= Packed::of(t) != nullptr;
    if (all) widest = std::max(widest, Packed::of(t)->bits());
  });
  return all ? widest : 0;
}

// Runs the operator on unpacked copies, and then writes back those that it changed.
Values run_unpacked(const Call& call) {
  struct Copy {
    at::Tensor packed;
    at::Tensor plain;
    bool written;
  };
  std::vector<Copy> copies;
  Values arguments;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    arguments.push_back(map_tensors(call.arguments()[i], [&](const at::Tensor& t) {
      if (Packed::of(t) == nullptr) return t;
      if (call.writes(i)) {
        if (call.name() != "aten::fill_" && call.name() != "aten::zero_")
          at::assert_no_internal_overlap(t);
        check_stored_values(call, Packed::of(t)->bits());
      }
      return copies.emplace_back(t, unpacked(t), call.writes(i)).plain;
    })[0]);
  }
  const Values results = call.run(std::move(arguments));
  for (const Copy& copy : copies) {
    if (!copy.written) continue;
    TORCH_CHECK(copy.plain.sizes() == copy.packed.sizes(), call.name(),
                ": a packed tensor cannot be resized from ", copy.packed.sizes(), " to ",
                copy.plain.sizes(), "; make one of the result's shape");
    fitting(copy.plain, Packed::of(copy.packed)->bits(), call.name());
  }
  for (const Copy& copy : copies) {
    if (copy.written) Packed::of(copy.packed)->write(copy.plain);
  }

  const int64_t bits = call.schema().is_mutable() ? 0 : kept_width(call);
  const std::optional<int> format = call.schema().argumentIndexWithName("memory_format");
  const bool asks_for_layout = format && !call.arguments()[*format].isNone();
  return map_tensors(results, [&](const at::Tensor& result) {
    // As `to` does when it has nothing to do.
    for (const Copy& copy : copies) {
      if (!result.is_same(copy.plain)) continue;
      if (copy.written || !asks_for_layout) return copy.packed;
    }
    if (bits == 0 || result.scalar_type() != at::kByte || !is_in_memory(result)) return result;
    check_stored_values(call, bits);
    return Packed::copy_of(call.name() == "aten::empty_like" ? result.zero_() : result, bits,
                           call.name());
  });
}

// The calls that are about the bytes, and not the values.
std::optional<Values> run_special(const Call& call, Packed& self) {
  const std::string& name = call.name();
  const at::Tensor& tensor = call.arguments()[0].toTensor();
  if (name == "aleator::unpack") return Values{self.read()};
  if (name == "aten::random_" && call.schema().overload_name().empty()) {
    return Values{
        tensor.random_(1 << self.bits(), call.arguments()[1].toOptional<at::Generator>())};
  }
  if (!call.op().hasTag(at::Tag::inplace_view)) return {};
  TORCH_CHECK(name != "aten::set_" && !name.starts_with("aten::resize"), name,
              ": a packed tensor cannot change its bytes; make a new one");
  const at::Tensor layout = self.layout();
  call.run(with_self(call, layout));
  self.become(layout);
  return Values{tensor};
}

class PackedType final : public WrapperType {
 public:
  PackedType() : WrapperType("packed") {}

  std::optional<Values> handle(const Call& call) const override {
    if (Packed* self = packed_self(call)) {
      if (std::optional<Values> results = run_special(call, *self)) return results;
      if (std::optional<Values> results = run_sparse_index(call, *self)) return results;
      if (!call.schema().is_mutable()) {
        if (std::optional<Values> results = run_view(call, *self)) return results;
      }
    }
    return run_unpacked(call);
  }
};

}  // namespace

const WrapperType& packed_type() {
  // Never destroyed: tensors in static storage may outlive it.
  static const auto* const type = new PackedType();
  return *type;
}

}  // namespace aleator::internal
