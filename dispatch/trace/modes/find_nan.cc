#include "aleator/dispatch/trace/modes/find_nan.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/autograd/engine.h>

#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/dispatch/masked.h"
#include "aleator/dispatch/trace/module_names.h"
#include "aleator/dispatch/trace/source_line.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator {
namespace {

constexpr const char* kMadeByNoOperator =
    "FindNaN: a leaf's gradient is not finite, and no operator made it so; look at what backward "
    "was given, and at each custom Function";

// A check must leave no mark. If it saved a tensor for autograd, a checkpoint would take that for
// one of the model's.
struct OnlyLooking {
  ModesOff no_modes;
  at::NoGradGuard no_grad;
  IgnoreJumps no_jumps;
};

// With all its samples. Undefined if it has no floating-point values that can be read.
at::Tensor numbers_of(const at::Tensor& t) {
  if (!t.is_floating_point() && !t.is_complex()) return {};
  if (const Wrapper* wrapper = Wrapper::of(t)) return numbers_of(wrapper->values());
  const bool is_plain =
      t.has_storage() && !t.is_nested() && !t.key_set().has(c10::DispatchKey::Python);
  return is_plain && !t.is_meta() ? t : at::Tensor();
}

bool is_nan_number(const c10::IValue& value) {
  return value.isDouble() && std::isnan(value.toDouble());
}

bool holds_nan(c10::ArrayRef<c10::IValue> values) {
  const OnlyLooking unseen{};
  bool found = std::ranges::any_of(values, is_nan_number);
  for_each_tensor(values, [&](const at::Tensor& t) {
    const at::Tensor numbers = found ? at::Tensor() : numbers_of(t);
    found |= numbers.defined() && numbers.isnan().any().item<bool>();
  });
  return found;
}

bool is_finite(const at::Tensor& t) {
  const OnlyLooking unseen{};
  const at::Tensor numbers = numbers_of(t);
  return !numbers.defined() || numbers.isfinite().all().item<bool>();
}

// Where a result may be NaN because the call is given one: element by element if it works so, and
// otherwise everywhere. Undefined if it is given none.
at::Tensor excused_by_arguments(const Call& call) {
  Values inputs;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    if (!call.schema().arguments()[i].is_out()) inputs.push_back(call.arguments()[i]);
  }
  if (!holds_nan(inputs)) return {};
  const OnlyLooking unseen{};
  const bool by_element =
      call.op().hasTag(at::Tag::pointwise) && std::ranges::none_of(inputs, is_nan_number);
  at::Tensor excused = at::scalar_tensor(!by_element, at::kBool);
  for_each_tensor(by_element ? inputs : Values(), [&](const at::Tensor& t) {
    if (numbers_of(t).defined()) excused = t.isnan().logical_or(excused);
  });
  return excused;
}

// The first index where `holds` is false, among all its samples; or nothing.
std::optional<std::vector<int64_t>> first_failure(at::Tensor holds) {
  while (const Wrapper* wrapper = Wrapper::of(holds)) holds = wrapper->values();
  if (holds.all().item<bool>()) return std::nullopt;
  const at::Tensor index = holds.logical_not().nonzero()[0].cpu().contiguous();
  return std::vector(index.const_data_ptr<int64_t>(),
                     index.const_data_ptr<int64_t>() + index.numel());
}

c10::intrusive_ptr<Description> samples_of(const at::Tensor& t) {
  return Wrapper::of(t) != nullptr ? Wrapper::of(t)->describe() : nullptr;
}

std::string place_of(const SourceLine& line, std::string_view module) {
  const std::string text = line.text();
  return c10::str(text.empty() ? "" : "\n  called at ", text,
                  module.empty() ? "" : "\n  in the module ", module);
}

}  // namespace

struct FindNaN::ForwardCall {
  std::string name;
  SourceLine line;
  std::string_view module;
  // For each wrapper among its results and arguments: the shape of all its samples, and what it is.
  std::vector<std::pair<std::vector<int64_t>, c10::intrusive_ptr<Description>>> tensors;
};

Values FindNaN::handle(const Call& call) {
  // The results of these hold whatever the memory held, and torch.compile's fake tensors nothing.
  if (call.name().find("empty") != std::string::npos || call.name().starts_with("aten::resize") ||
      c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FAKE))
    return call.run();
  const auto run = [&] {
    return torch::autograd::get_current_node() ? run_backwards(call) : run_forwards(call);
  };
  return notes_.leave(run, [&](const Values& results) {
    // The nodes that a backward pass makes, for a second derivative, are its forward call's too.
    if (std::shared_ptr<const ForwardCall> forward = notes_.find()) return forward;
    auto note = std::make_shared<ForwardCall>(
        ForwardCall{call.name(), SourceLine::here(), module_of(call.arguments())});
    const auto add = [&](const at::Tensor& t) {
      if (auto samples = samples_of(t))
        note->tensors.emplace_back(Wrapper::of(t)->inner().sizes().vec(), std::move(samples));
    };
    for_each_tensor(results, add);
    for_each_tensor(call.arguments(), add);
    return std::shared_ptr<const ForwardCall>(note);
  });
}

std::vector<FindNaN::Suspect>::iterator FindNaN::suspect_of(const at::Tensor& t) {
  const OnlyLooking unseen{};
  const at::Tensor numbers = suspects_.empty() ? at::Tensor() : numbers_of(t);
  if (!numbers.defined()) return suspects_.end();
  return std::ranges::find(suspects_, numbers.storage().unsafeGetStorageImpl(),
                           [](const Suspect& one) { return one.memory._unsafe_get_target(); });
}

// Empty unless the call takes a suspect.
std::string FindNaN::inherited_error(const Call& call) {
  std::erase_if(suspects_, [](const Suspect& one) { return one.memory.expired(); });
  std::string error;
  for_each_tensor(call.arguments(), [&](const at::Tensor& t) {
    if (const auto found = suspect_of(t); found != suspects_.end() && error.empty())
      error = found->error;
  });
  return error;
}

// Aleator's own formulas, which run under `IgnoreJumps`, may mask a NaN a step after they make it.
Values FindNaN::run_forwards(const Call& call) {
  const bool may_mask = IgnoreJumps::is_on();
  const std::string inherited = inherited_error(call);
  // Before the call, which may write to its arguments.
  const at::Tensor excused = excused_by_arguments(call);
  const bool takes_suspect = !inherited.empty() && excused.defined();
  if (takes_suspect && !may_mask) {
    suspects_.clear();
    TORCH_CHECK(false, inherited);
  }
  Values results = call.run();
  const c10::ArrayRef<c10::IValue> made = results.empty() ? call.arguments() : results;
  for_each_tensor(holds_nan(made) ? made : c10::ArrayRef<c10::IValue>(), [&](const at::Tensor& t) {
    const OnlyLooking unseen{};
    if (!numbers_of(t).defined()) return;
    at::Tensor holds = or_masked(t.isnan().logical_not());
    if (excused.defined() && !takes_suspect) holds = holds.logical_or(excused);
    const auto index = first_failure(holds);
    if (!index) return;
    const std::string error =
        takes_suspect
            ? inherited
            : c10::str("FindNaN: ", call.name(), " made a NaN",
                       samples_of(holds) ? samples_of(holds)->describe_sample(*index) : "",
                       place_of(SourceLine::here(), module_of(call.arguments())));
    TORCH_CHECK(may_mask, error);
    suspects_.push_back({numbers_of(t).storage().getWeakStorageImpl(), error, false});
  });
  return results;
}

// Autograd's formulas may do that too, with an infinity as well. So one is followed from call to
// call, and is an error only if it reaches a leaf, or outlives the pass.
Values FindNaN::run_backwards(const Call& call) {
  const std::string inherited = inherited_error(call);
  if (torch::autograd::get_current_node()->num_outputs() == 0) {
    for_each_tensor(call.arguments().slice(call.schema().is_mutable() ? 1 : 0),
                    [&](const at::Tensor& t) {
                      if (is_finite(t)) return;
                      suspects_.clear();
                      TORCH_CHECK(false, inherited.empty() ? kMadeByNoOperator : inherited);
                    });
  }
  Values results = call.run();
  const std::vector<c10::Argument>& returns = call.schema().returns();
  const c10::AliasInfo* alias = returns.empty() ? nullptr : returns[0].alias_info();
  // It may be a view of a saved tensor, which is no gradient.
  if (alias != nullptr && !alias->isWrite() && inherited.empty()) return results;
  for_each_tensor(results, [&](const at::Tensor& t) {
    const OnlyLooking unseen{};
    const at::Tensor numbers = numbers_of(t);
    if (const auto known = suspect_of(t); known != suspects_.end()) {
      if (numbers.nbytes() == numbers.storage().nbytes() && is_finite(t)) suspects_.erase(known);
    } else if (!is_finite(t)) {
      suspects_.push_back({numbers.storage().getWeakStorageImpl(),
                           inherited.empty() ? error_for_gradient(call, numbers) : inherited,
                           true});
      torch::autograd::Engine::get_default_engine().queue_callback([this] {
        for (const Suspect& one : std::exchange(suspects_, {}))
          TORCH_CHECK(!one.is_gradient || one.memory.expired(), one.error);
      });
    }
  });
  return results;
}

std::string FindNaN::error_for_gradient(const Call& call, const at::Tensor& gradient) const {
  const std::shared_ptr<const ForwardCall> forward = notes_.find();
  const std::vector<int64_t> index = *first_failure(gradient.isfinite());
  std::string sample;
  if (forward != nullptr && !forward->tensors.empty()) {
    const auto alike = std::ranges::find(forward->tensors, gradient.sizes().vec(),
                                         [](const auto& one) { return one.first; });
    sample = alike != forward->tensors.end() ? alike->second->describe_sample(index)
                                             : forward->tensors[0].second->describe_sample({});
  }
  return c10::str("FindNaN: the gradient of ",
                  forward != nullptr ? forward->name : torch::autograd::get_current_node()->name(),
                  gradient.isnan().any().item<bool>() ? " is NaN" : " is infinite", sample,
                  forward != nullptr ? place_of(forward->line, forward->module) : "",
                  "\n  first in the backward pass's ", call.name());
}

}  // namespace aleator
