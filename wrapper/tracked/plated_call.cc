#include "aleator/wrapper/tracked/plated_call.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <absl/container/flat_hash_set.h>

namespace aleator::internal {
namespace {

// Whether no derivative flows from the second argument: it lends its sign, or its shape or dtype.
bool lends_sign(const Call& call) { return aten_name(call).starts_with("copysign"); }
bool lends_form(const Call& call) {
  const std::string_view name = aten_name(call);
  return name.ends_with("_as") || name == "to" || name == "resize_as_";
}

}  // namespace

bool PlatedCall::is_step() const {
  // clang-format off
  static const absl::flat_hash_set<std::string_view> kNames = {
      "bernoulli", "binomial", "ceil", "eq", "fix", "floor", "floor_divide", "ge", "greater",
      "greater_equal", "gt", "heaviside", "histc", "histogram", "le", "less", "less_equal",
      "logical_and", "logical_not", "logical_or", "logical_xor", "lt", "ne", "normal", "not_equal",
      "poisson", "round", "sgn", "sign", "special_round", "trunc"};
  // clang-format on
  if (!at::GradMode::is_enabled()) return false;
  std::string_view name = aten_name(*this);
  if (name.ends_with('_')) name.remove_suffix(1);
  if (name == "angle") return !tensor(0).is_complex();
  const c10::IValue* rounding = argument_named(*this, "rounding_mode");
  return kNames.contains(name) || (rounding != nullptr && !rounding->isNone());
}

PlatedCall::PlatedCall(const Call& call) : Call(call) {
  for_each_tensor(arguments(), [&](const at::Tensor& tensor) {
    if (const Tracked* tracked = Tracked::of(tensor)) {
      plates_.add(tracked->plates(), name());
      dependence_.add(tracked->dependence());
    }
  });
  Paths& paths = dependence_.paths();
  if (!paths.attached && !paths.cut) return;
  if (aten_name(*this) == "detach") paths.detach_all();
  if (lends_sign(*this) || lends_form(*this)) {
    Paths lent = lends_sign(*this) ? paths : Paths();
    lent.cut_all();
    paths = dependence_of(tensor(0)).paths();
    paths.add(lent);
  }
  if (is_step()) paths.cut_all();
}

bool PlatedCall::has_tag(at::Tag tag) const { return op().hasTag(tag); }

bool PlatedCall::only_plated(size_t argument) const {
  bool only = true;
  const auto check = [&](const at::Tensor& tensor) { only &= plates_of(tensor).empty(); };
  for_each_tensor(arguments().slice(0, argument), check);
  for_each_tensor(arguments().slice(argument + 1), check);
  return only;
}

Values PlatedCall::sample_arguments() const {
  return map_tensors(arguments(), [&](const at::Tensor& tensor) {
    return some_sample(stacked_of(tensor), plates_of(tensor), plates_);
  });
}

Values PlatedCall::evaluate(Values arguments) const {
  Values written;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!changes(*this, i)) continue;
    arguments[i] = map_tensors(arguments[i], [&](const at::Tensor& target) {
      return written.emplace_back(target.clone()).toTensor();
    })[0];
  }
  Values results = run(std::move(arguments));
  // The results that are the targets themselves would only repeat what follows.
  for (size_t i = 0; i < results.size(); ++i) {
    const c10::AliasInfo* alias = schema().returns()[i].alias_info();
    if (alias != nullptr && alias->isWrite()) results[i] = c10::IValue();
  }
  results.insert(results.end(), written.begin(), written.end());
  return results;
}

Values PlatedCall::wrap_results(c10::ArrayRef<c10::IValue> stacked) const {
  return map_tensors(stacked, [&](const at::Tensor& result) { return wrap_result(result); });
}

at::Tensor PlatedCall::wrap_result(const at::Tensor& stacked) const {
  // Several arguments can share the result's memory. The first has the best claim to be its base.
  const at::Tensor* base = nullptr;
  for_each_tensor(arguments(), [&](const at::Tensor& argument) {
    if (base == nullptr && share_memory(stacked, argument)) base = &argument;
  });
  if (base == nullptr) return fresh_result(stacked, plates_, dependence_);
  if (Tracked::of(*base) != nullptr && stacked.is_same(stacked_of(*base)) &&
      dependence_ == dependence_of(*base)) {
    return *base;
  }
  // A view is as many samples as its base, so that a write through it means one thing.
  at::Tensor view = stacked;
  PlateSet kept = plates_;
  for (int64_t i = plates_.size() - 1; i >= 0; --i) {
    const bool repeats = plates_[i].size() == 1 || view.stride(i) == 0 || view.numel() == 0;
    if (repeats && !plates_of(*base).contains(plates_[i])) {
      view = view.select(i, 0);
      kept = kept.without(plates_[i]);
    }
  }
  return alias_result(std::move(view), kept, dependence_, *base);
}

void PlatedCall::refuse(std::string_view problem, std::string_view way_out) const {
  const std::string where = plates_.empty() ? "" : c10::str(" (plates: ", plates_, ")");
  TORCH_CHECK(false, name(), ": ", problem, where, "; ", way_out);
}

}  // namespace aleator::internal
