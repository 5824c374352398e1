#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

#include <ATen/core/grad_mode.h>

#include "aleator/wrapper/tracked/interface/link.h"

namespace aleator::internal {

bool PlatedCall::cuts_paths() const {
  return at::GradMode::is_enabled() && is_piecewise_constant(*this);
}

PlatedCall::PlatedCall(const Call& call) : Call(call), traits_(traits_of(call.op())) {
  for_each_tensor(arguments(), [&](const at::Tensor& tensor) {
    if (const Tracked* tracked = Tracked::of(tensor)) {
      plates_.add(tracked->plates(), name());
      dependence_.add(tracked->dependence());
      has_selection_ |= tracked->selection() != nullptr;
      has_form_ |= tracked->form != nullptr;
    }
  });
  check_plates(dependence_, plates_, name());
  Paths& paths = dependence_.paths();
  if (traits_.stops_gradient && dependence_.doubts()) dependence_.dispel(paths.detached);
  if (!paths.attached && !paths.cut) return;
  if (traits_.stops_gradient) paths.detach_all();
  if (traits_.takes_sign || traits_.takes_form) {
    Paths second = traits_.takes_sign ? paths : Paths();
    second.cut_all();
    paths = dependence_of(tensor(0)).paths();
    paths.add(second);
  }
  if (cuts_paths()) paths.cut_all();
}

bool PlatedCall::only_plated(size_t argument) const {
  bool only = true;
  const auto check = [&](const at::Tensor& tensor) { only &= plates_of(tensor).empty(); };
  for_each_tensor(arguments().slice(0, argument), check);
  for_each_tensor(arguments().slice(argument + 1), check);
  return only;
}

Values PlatedCall::sample_arguments() const {
  return map_tensors(arguments(), [&](const at::Tensor& tensor) {
    return some_sample(physical_of(tensor), plates_of(tensor), plates_);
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

Values PlatedCall::wrap_results(c10::ArrayRef<c10::IValue> physical) const {
  return map_tensors(physical, [&](const at::Tensor& result) { return wrap_result(result); });
}

at::Tensor PlatedCall::wrap_result(const at::Tensor& physical) const {
  // Several arguments can share the result's memory. The first has the best claim to be its base.
  const at::Tensor* base = nullptr;
  for_each_tensor(arguments(), [&](const at::Tensor& argument) {
    if (base == nullptr && share_memory(physical, argument)) base = &argument;
  });
  if (base == nullptr) return fresh_result(physical, plates_, dependence_);
  if (Tracked::of(*base) != nullptr && physical.is_same(physical_of(*base)) &&
      dependence_ == dependence_of(*base)) {
    return *base;
  }
  // A view is as many samples as its base, so that a write through it means one thing.
  at::Tensor view = physical;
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
  ALEATOR_REQUIRE(false, name(), ": ", problem, where, "; ", way_out);
}

}  // namespace aleator::internal
