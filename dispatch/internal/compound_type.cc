// The handler of compound wrappers.
#include <ATen/ops/empty.h>

#include "aleator/dispatch/compound_wrapper.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/torch_internals.h"

namespace aleator {
namespace {

Values run_on_copies(const Call& call, const WrapperType& type,
                     c10::function_ref<at::Tensor(const Wrapper&)> copy_of);

// A view of a compound wrapper is a view of a copy of its values, where a write would be lost.
class ReadOnly final : public Wrapper {
 public:
  explicit ReadOnly(at::Tensor view) : Wrapper(view_type(), std::move(view)) {}
  at::Tensor rewrap(at::Tensor other) const override { return make<ReadOnly>(std::move(other)); }

 private:
  static const WrapperType& view_type() {
    struct Type final : WrapperType {
      Type() : WrapperType("read-only", 0, "clone it") {}
      std::optional<Values> handle(const Call& call) const override {
        return run_on_copies(call, *this, [](const Wrapper& view) { return view.inner(); });
      }
    };
    // Never destroyed: tensors in static storage may outlive it.
    static const auto* const type = new Type();
    return *type;
  }
};

Values run_on_copies(const Call& call, const WrapperType& type,
                     c10::function_ref<at::Tensor(const Wrapper&)> copy_of) {
  const auto is_own = [&](const at::Tensor& t) {
    return Wrapper::of(t) != nullptr && &Wrapper::of(t)->type() == &type;
  };
  TORCH_CHECK(std::ranges::none_of(internal::targets_of(call), is_own), call.name(),
              ": cannot write to a ", type.name(),
              " tensor, whose values are computed from a wrapper's parts; write to a part, or "
              "make a new wrapper");
  c10::SmallVector<at::Tensor, 2> copies;
  const Values results = call.run(map_tensors(call.arguments(), [&](const at::Tensor& t) {
    return is_own(t) ? copies.emplace_back(copy_of(*Wrapper::of(t))) : t;
  }));
  return map_tensors(results, [&](const at::Tensor& result) {
    const auto is_base = [&](const at::Tensor& copy) {
      return internal::share_memory(copy, result);
    };
    return std::ranges::any_of(copies, is_base) ? Wrapper::make<ReadOnly>(result) : result;
  });
}

at::Tensor part_by_part(const CompoundWrapper& wrapper,
                        c10::function_ref<at::Tensor(const at::Tensor&)> change) {
  std::vector<at::Tensor> parts;
  for (const at::Tensor& part : wrapper.parts()) parts.push_back(change(part));
  return wrapper.with_parts(parts);
}

// Undefined unless the call copies, detaches or moves its first argument, and keeps the dtype.
at::Tensor run_on_parts(const Call& call, const at::Tensor& self) {
  const CompoundWrapper& wrapper = *CompoundWrapper::of(self);
  if (call.name() == "aten::detach") return part_by_part(wrapper, std::mem_fn(&at::Tensor::detach));
  const auto clone = [](const at::Tensor& part) { return part.clone(); };
  if (call.name() == "aten::clone") return part_by_part(wrapper, clone);
  if (call.name() != "aten::to" || !internal::argument_named(call, "memory_format")->isNone())
    return {};
  const at::Tensor empty = at::empty({0}, self.options());
  const at::Tensor moved = call.run(map_tensors(
      call.arguments(), [&](const at::Tensor& t) { return t.is_same(self) ? empty : t; }))[0]
                               .toTensor();
  if (moved.is_same(empty)) return self;
  if (moved.dtype() != self.dtype()) return {};
  return part_by_part(wrapper, [&](const at::Tensor& part) {
    return part.device() == moved.device() ? part.clone() : part.to(moved.device());
  });
}

}  // namespace

CompoundType::CompoundType(std::string name, std::vector<std::string> part_names, int priority)
    : WrapperType(std::move(name), priority,
                  "take its values with Wrapper::of(t)->values(), or to save it in a module, add "
                  "it with register_parts"),
      part_names_(std::move(part_names)) {
  TORCH_CHECK(!part_names_.empty(), this->name(), ": part_names is empty; name each part");
}

std::optional<Values> CompoundType::handle(const Call& call) const {
  if (call.name() == internal::kAskedBySetData) return Values{true};
  const c10::IValue& first = call.arguments()[0];
  const Wrapper* self = first.isTensor() ? Wrapper::of(first.toTensor()) : nullptr;
  if (self != nullptr && &self->type() == this) {
    (void)self->inner();
    if (at::Tensor result = run_on_parts(call, first.toTensor()); result.defined())
      return Values{std::move(result)};
  }
  return run_on_copies(call, *this, [](const Wrapper& wrapper) {
    return static_cast<const CompoundWrapper&>(wrapper).operand();
  });
}

}  // namespace aleator
