#include "aleator/wrapper/func/functional_call.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <torch/csrc/autograd/graph_task.h>

#include "aleator/dispatch/compound_wrapper.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/trace/internal/originals.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

class Substitution::Replacing final : public Mode {
 public:
  void add(const at::Tensor& own, const at::Tensor& given, bool is_parameter) {
    if (own.is_same(given)) return;
    replacements_.try_emplace(own.unsafeGetTensorImpl(), Replacement{own, given, is_parameter});
    if (own.numel() > 0) memories_.insert(memory_of(own));
    note(given, own);
  }

  // A wrapper may hold a module's tensors as its parts.
  at::Tensor replaced(const at::Tensor& t) const {
    if (const Replacement* whole = find(t)) return whole->given;
    if (Wrapper::of(t) == nullptr || is_tracked(t)) return t;
    return map_plain_parts(t, [&](const at::Tensor& part) {
      return find(part) != nullptr ? find(part)->given : part;
    });
  }

  at::Tensor kept(const at::Tensor& t) {
    if (!t.defined() || !memories_.contains(memory_of(t))) return t;
    const ModesOff as_it_is;
    at::Tensor alias = t.alias();
    note(alias, {});
    return alias;
  }

  Values handle(const Call& call) override {
    bool takes_any = false;
    for (size_t i = 0; i < call.arguments().size(); ++i) {
      for_each_tensor(call.arguments()[i],
                      [&](const at::Tensor& t) { takes_any |= check(t, call, i); });
    }
    const Values arguments =
        takes_any ? map_tensors(call.arguments(), [&](const at::Tensor& t) { return replaced(t); })
                  : Values();
    Values results = takes_any ? call.run(arguments) : call.run();
    note_views(takes_any ? c10::ArrayRef(arguments) : call.arguments(), results);
    return results;
  }

 private:
  struct Replacement {
    // Kept, so that no other tensor takes its address.
    at::Tensor own;
    at::Tensor given;
    bool is_parameter;
  };

  const Replacement* find(const at::Tensor& t) const {
    const auto found = replacements_.find(t.unsafeGetTensorImpl());
    return found != replacements_.end() ? &found->second : nullptr;
  }

  void note(const at::Tensor& t, const at::Tensor& original) {
    originals_.add(t, original);
    originals_.add(innermost(t), original);
  }

  void note_views(c10::ArrayRef<c10::IValue> arguments, const Values& results) {
    for_each_tensor(arguments, [&](const at::Tensor& base) {
      const at::Tensor* found = originals_.find(base);
      if (found == nullptr) return;
      for_each_tensor(results, [&, original = *found](const at::Tensor& view) {
        if (share_memory(view, base)) note(view, original);
      });
    });
  }

  // Returns whether `t`, or a part of it, is to be replaced.
  bool check(const at::Tensor& t, const Call& call, size_t argument) {
    if (const Replacement* found = find(t)) {
      // Autograd would link the Function to the module's own parameter, and give it that backwards.
      TORCH_CHECK(
          at::GradMode::is_enabled() || !had_grad_mode_ || !found->is_parameter ||
              call.writes(argument),
          "functional_call: ", call.name(),
          " takes a parameter while gradients are off, as in a custom autograd Function, where it "
          "cannot be replaced; give the Function parameter.alias(), or use detach() in place of "
          "NoGradGuard");
      return true;
    }
    if (is_tracked(t) || originals_.find(t) != nullptr) return false;
    if (const Wrapper* wrapper = Wrapper::of(t)) {
      const auto is_replaced = [&](const at::Tensor& part) { return check(part, call, argument); };
      return std::ranges::count_if(wrapper->parts(), is_replaced) > 0;
    }
    TORCH_CHECK(
        !memories_.contains(memory_of(t)) ||
            torch::autograd::get_current_graph_task_id() != home_task_,
        "functional_call: ", call.name(),
        " takes a tensor that shares the memory of one of the module's, as data() and a view that "
        "was made beforehand do, and so cannot be replaced; compute it in forward(), with detach() "
        "for data()");
    return false;
  }

  absl::flat_hash_map<const c10::TensorImpl*, Replacement> replacements_;
  absl::flat_hash_set<const c10::StorageImpl*> memories_;
  // The replacements and their views, which may share the module's memory too.
  Originals originals_;
  bool had_grad_mode_ = at::GradMode::is_enabled();
  int home_task_ = torch::autograd::get_current_graph_task_id();
  ModeScope scope_{*this};
};

Substitution::Substitution(const std::vector<at::Tensor>& parameters,
                           const std::vector<at::Tensor>& buffers, at::TensorList state)
    : mode_(std::make_unique<Replacing>()) {
  TORCH_CHECK(
      state.size() == parameters.size() || state.size() == parameters.size() + buffers.size(),
      "functional_call: state has ", state.size(), " tensors; give the module's ",
      parameters.size(), " parameters, and then either none or all of its ", buffers.size(),
      " buffers");
  for (size_t i = 0; i < state.size(); ++i) {
    const at::Tensor& own = i < parameters.size() ? parameters[i] : buffers[i - parameters.size()];
    TORCH_CHECK(state[i].defined() && state[i].sizes() == own.sizes(), "functional_call: state[", i,
                "] must have the shape ", own.sizes(),
                "; keep the order of parameters(), and map over a stacked state with vmap");
    mode_->add(own, state[i], i < parameters.size());
  }
}

Substitution::~Substitution() = default;

at::Tensor Substitution::replaced(const at::Tensor& t) const { return mode_->replaced(t); }

at::Tensor Substitution::kept(const at::Tensor& t) const { return mode_->kept(t); }

std::vector<at::Tensor> stack_states(const std::vector<std::vector<at::Tensor>>& states) {
  TORCH_CHECK(!states.empty(), "stack_module_state: there is no module; give at least one");
  const auto is_alike = [&](const std::vector<at::Tensor>& state) {
    return std::ranges::equal(state, states[0], {}, &at::Tensor::sizes, &at::Tensor::sizes);
  };
  TORCH_CHECK(std::ranges::all_of(states, is_alike),
              "stack_module_state: the modules' tensors differ in number or shape; give modules of "
              "one kind");
  std::vector<at::Tensor> stacked;
  for (size_t i = 0; i < states[0].size(); ++i) {
    std::vector<at::Tensor> each;
    each.reserve(states.size());
    for (const std::vector<at::Tensor>& state : states) each.push_back(state[i].detach());
    stacked.push_back(at::stack(each).requires_grad_(states[0][i].requires_grad()));
  }
  return stacked;
}

}  // namespace aleator::internal
