// Where every call on a packed tensor arrives.
#include <ATen/ExpandUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>

#include "aleator/dispatch/internal/beneath_autograd.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/wrapper/packed/internal/packed_impl.h"
#include "aleator/wrapper/packed/internal/unpacked_call.h"

namespace aleator::internal {
namespace {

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

// It computes no values, so a compiled step need not repeat it.
Values run_on_layout(const Call& call, const at::Tensor& layout) {
  const Values arguments = with_self(call, layout);
  const BeneathAutograd unrecorded(nullptr);
  return call.run(arguments);
}

// torch works the view out on a meta tensor. Nullopt if it needs a copy, or another dtype.
std::optional<Values> run_view(const Call& call, const Packed& self) {
  const bool may_move = call.name() == "aten::to" || call.name() == "aten::pin_memory";
  if (call.schema().arguments()[0].alias_info() == nullptr || may_move) return {};
  const at::Tensor layout = self.layout();
  const Values results = run_on_layout(call, layout);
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
  if (!can_use_pointers(self) || (!assigns && call.schema().is_mutable())) return {};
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
  if (!is_in_memory(values) || !values.is_cpu() ||
      !at::is_expandable_to(values.sizes(), offsets.sizes()))
    return {};
  self.write_at(offsets, fitting(values, self.bits(), call.name()).expand(offsets.sizes()));
  return Values{call.arguments()[0]};
}

// A move to another device sends the bytes.
std::optional<Values> run_move(const Call& call, const Packed& self) {
  const c10::IValue* format = argument_named(call, "memory_format");
  if ((call.name() != "aten::to" && call.name() != "aten::_to_copy") || !format->isNone())
    return {};
  const at::Tensor& tensor = call.arguments()[0].toTensor();
  const at::Tensor probe =
      call.run(with_self(call, at::zeros({0}, tensor.options())))[0].toTensor();
  if (probe.device() == self.device() || probe.scalar_type() != at::kByte || !is_in_memory(probe))
    return {};
  const at::Tensor compact = tensor.clone();
  return Values{Packed::of(compact)->rewrap(Packed::of(compact)->inner().to(probe.device()))};
}

// The calls that are about the bytes, and not the values.
std::optional<Values> run_special(const Call& call, Packed& self) {
  const std::string& name = call.name();
  const at::Tensor& tensor = call.arguments()[0].toTensor();
  if (name == kAskedBySetData) return Values{true};
  if (name == "aleator::unpack") return Values{self.read()};
  if (name == "aten::random_" && call.schema().overload_name().empty()) {
    return Values{
        tensor.random_(1 << self.bits(), call.arguments()[1].toOptional<at::Generator>())};
  }
  if (name == "aten::new_empty_strided") {
    // Other wrappers copy a tensor and its views with this.
    const at::Tensor made =
        call.run(with_self(call, at::zeros({0}, tensor.options())))[0].toTensor();
    if (made.scalar_type() != at::kByte || !is_in_memory(made)) return Values{made};
    const auto room = static_cast<int64_t>(made.storage().nbytes());
    return Values{Packed::over(at::zeros(byte_count(room, self.bits(), name), made.options()),
                               self.bits(), made.sizes(), made.strides())};
  }
  if (!traits_of(call.op()).changes_view) return {};
  TORCH_CHECK(name != "aten::set_" && !name.starts_with("aten::resize"), name,
              ": a packed tensor cannot change its bytes; make a new one");
  const at::Tensor layout = self.layout();
  run_on_layout(call, layout);
  self.become(layout);
  return Values{tensor};
}

class PackedType final : public WrapperType {
 public:
  PackedType() : WrapperType("packed", 0, "unpack it") {}

  std::optional<Values> handle(const Call& call) const override {
    if (Packed* self = packed_self(call)) {
      if (std::optional<Values> results = run_special(call, *self)) return results;
      if (std::optional<Values> results = run_move(call, *self)) return results;
      if (std::optional<Values> results = run_sparse_index(call, *self)) return results;
      if (!call.schema().is_mutable()) {
        if (std::optional<Values> results = run_view(call, *self)) return results;
      }
    }
    TORCH_CHECK(call.name() != "aten::set_", call.name(),
                ": a plain tensor cannot share a packed one's bytes; use copy_, or unpack it");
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
