#include "aleator/dispatch/trace/modes/flop_counter.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/accumulate.h>

#include "aleator/dispatch/wrapper.h"

namespace aleator {
namespace {

int64_t stored_bytes(const at::Tensor& t) {
  int64_t bytes = 0;
  if (const Wrapper* wrapper = Wrapper::of(t)) {
    for (const at::Tensor& part : wrapper->parts()) bytes += stored_bytes(part);
  } else if (t.layout() == at::kStrided && !t.is_nested() &&
             !t.unsafeGetTensorImpl()->is_wrapped_number() &&
             !t.unsafeGetTensorImpl()->has_symbolic_sizes_strides()) {
    bytes = t.numel() > 0 ? t.element_size() : 0;
    for (int64_t dim = 0; dim < t.dim(); ++dim) bytes *= t.stride(dim) != 0 ? t.size(dim) : 1;
  }
  return bytes;
}

// For a call that is not composite, and so has plain tensors.
int64_t flops_of(const Call& call, const Values& results) {
  const std::string_view name = call.name();
  const auto tensor = [&](size_t i) -> const at::Tensor& { return call.arguments()[i].toTensor(); };
  const auto product = [&](size_t a) {
    return tensor(a).is_nested() ? 0 : 2 * tensor(a).numel() * tensor(a + 1).size(-1);
  };
  // The whole weight is applied at each position of the output, or if transposed, of the input.
  const auto convolution = [&](size_t input, const at::Tensor& output) {
    const at::Tensor& positions = call.arguments()[input + 6].toBool() ? tensor(input) : output;
    return 2 * tensor(input + 1).numel() * positions.size(0) *
           c10::multiply_integers(positions.sizes().slice(2));
  };
  if (name == "aten::mm" || name == "aten::bmm" || name == "aten::_scaled_mm") return product(0);
  if (name == "aten::addmm" || name == "aten::baddbmm") return product(1);
  if (name == "aten::convolution" || name == "aten::_convolution")
    return convolution(0, results[0].toTensor());
  if (name == "aten::convolution_backward") {
    const c10::List<bool> wanted = call.arguments()[10].toBoolList();
    // torch counts the weight's gradient as if there were one group.
    const int64_t times = (wanted[0] ? 1 : 0) + (wanted[1] ? call.arguments()[9].toInt() : 0);
    return times * convolution(1, tensor(0));
  }
  if (name.starts_with("aten::_scaled_dot_product_") &&
      (name.ends_with("_attention") || name.ends_with("_attention_backward"))) {
    const size_t query = name.ends_with("_backward") ? 1 : 0;
    if (tensor(query).is_nested()) return 0;
    const int64_t pairs =
        c10::multiply_integers(tensor(query).sizes().slice(0, 3)) * tensor(query + 1).size(2);
    // The backward pass computes the scores again, and two gradients for each product.
    return 2 * pairs *
           ((1 + 2 * query) * tensor(query).size(3) + (1 + query) * tensor(query + 2).size(3));
  }
  return 0;
}

}  // namespace

int64_t bytes_moved(const Call& call, const Values& results) {
  const std::vector<c10::Argument>& returns = call.schema().returns();
  const c10::AliasInfo* alias = returns.empty() ? nullptr : returns[0].alias_info();
  if (alias != nullptr && !alias->isWrite()) {
    // `reshape` and `to` return a view, or else a copy.
    const auto memory = [](const c10::IValue& value) {
      const at::Tensor* t = &value.toTensor();
      while (Wrapper::of(*t) != nullptr) t = Wrapper::of(*t)->parts().data();
      return t->unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
    };
    if (!results[0].isTensor() || memory(results[0]) == memory(call.arguments()[0])) return 0;
  }
  int64_t bytes = 0;
  const auto add = [&](const at::Tensor& t) { bytes += stored_bytes(t); };
  for_each_tensor(call.arguments(), add);
  for_each_tensor(results, add);
  return bytes;
}

Values FlopCounter::handle(const Call& call) {
  // torch.compile is only working out shapes.
  if (c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE))
    return call.run();
  const bool is_part = std::exchange(in_composite_, true);
  const auto restore = c10::make_scope_exit([&] { in_composite_ = is_part; });
  // An elementwise operator has no product among its parts.
  const bool may_multiply = !call.op().hasTag(at::Tag::pointwise);
  Values results = may_multiply ? call.decompose(*this) : call.run();
  if (may_multiply && !call.is_composite()) flops += flops_of(call, results);
  if (!is_part) bytes += bytes_moved(call, results);
  return results;
}

}  // namespace aleator
