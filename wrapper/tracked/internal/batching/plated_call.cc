#include "aleator/wrapper/tracked/internal/batching/plated_call.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/wrapper/tracked/interface/jumps.h"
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
      has_form_ |= tracked->has_form();
    }
  });
  check_plates(dependence_, plates_, name());
  if (!dependence_.empty()) {
    if (traits_.stops_gradient) {
      dependence_.dispel(dependence_.paths().detached);
      dependence_.paths().detach_all();
      // A Function's backward, or a distribution's formula, may give the gradient after all.
      if (!in_custom_forward() && !IgnoreJumps::is_on()) dependence_.forgive_jumps();
    }
    if (traits_.takes_form) dependence_.take_gradient_of(dependence_of(tensor(0)));
    if (traits_.copies_form) dependence_.take_gradient_of({});
    if (dependence_.varies()) note_jumps();
    if (traits_.takes_sign) {
      Dependence sign = dependence_;
      sign.cut();
      dependence_.paths() = dependence_of(tensor(0)).paths();
      dependence_.paths().add(sign.paths());
    }
    if ((dependence_.paths().attached || dependence_.varies()) && cuts_paths()) dependence_.cut();
  }
  if (traits_.sampler) dependence_.continuity().varies = !traits_.draws_integers;
}

std::vector<at::Tensor> PlatedCall::operands() const {
  return tensors_in(traits_.takes_form ? arguments().slice(0, 1) : arguments());
}

void PlatedCall::note_jumps() {
  if ((traits_.has_kink || (traits_.may_have_kink && has_kink(*this))) &&
      at::GradMode::is_enabled() && std::ranges::any_of(operands(), &at::Tensor::requires_grad))
    note_kink(dependence_);
  if (traits_.takes_sign) {
    if (arguments()[1].isTensor() && dependence_of(tensor(1)).varies())
      note_jump(name(), tensor(1), dependence_);
    return;
  }
  const auto takes_jump = [&](const at::Tensor& target) { return jumps_to(target.scalar_type()); };
  if (jumps(*this) || (traits_.tests_equality && jumps_to(at::kBool)) ||
      (traits_.writes && !traits_.tests_equality &&
       std::ranges::any_of(targets_of(*this), takes_jump)))
    note_jump(name(), operands(), dependence_);
}

bool PlatedCall::jumps_to(at::ScalarType dtype) const {
  if (!at::isIntegralType(dtype, /*includeBool=*/true) || traits_.sampler || traits_.classifies)
    return false;
  if (dtype != at::kBool || aten_name(*this).empty()) return true;
  const std::vector<at::Tensor> all = operands();
  const bool finds_nan = all.size() == 2 && all[0].is_same(all[1]);
  return dependence_.continuity().has_ties && !finds_nan && !traits_.random;
}

// torch takes the derivative of some continuous operators, such as `bessel_j0`, for 0.
bool PlatedCall::lacks_derivative(const at::Tensor& result) const {
  return !result.requires_grad() && result.is_floating_point() && at::GradMode::is_enabled() &&
         !traits_.random && !traits_.stops_gradient &&
         std::ranges::any_of(operands(), &at::Tensor::requires_grad);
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
  if (base == nullptr) {
    Dependence own = dependence_;
    if (own.varies() && !traits_.tests_equality && !traits_.jumps &&
        (jumps_to(physical.scalar_type()) || lacks_derivative(physical)))
      note_jump(name(), operands(), own);
    // The backward pass of some, such as `floor_divide`, throws where it could give 0.
    const bool is_flat =
        traits_.jumps && traits_.piecewise_constant && own.jumps() && physical.requires_grad();
    return fresh_result(is_flat ? physical.detach() : physical, plates_, std::move(own));
  }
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
