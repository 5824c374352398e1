// Turns the calls of one run of a function into Code, or refuses where a replay could differ.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/record_function.h>
#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>

#include "aleator/dispatch/files/internal/archive.h"
#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/program/program.h"
#include "aleator/dispatch/trace/internal/literal.h"
#include "aleator/dispatch/trace/internal/weak_map.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {
namespace {

void check_capturable(const at::Tensor& tensor) {
  TORCH_CHECK(is_ordinary(innermost(tensor)),
              "capture: cannot follow a sparse, quantized, nested or subclass tensor; ",
              "use ordinary dense tensors in the function");
}

at::Tensor default_random_state() { return at::detail::getDefaultCPUGenerator().get_state(); }

bool has_hooks(const at::Tensor& tensor) {
  const bool computed =
      Wrapper::of(tensor) == nullptr && tensor.requires_grad() && !tensor.is_leaf();
  return computed && !tensor.grad_fn()->tensor_pre_hooks().empty();
}

class Capturer final : public FunctionObserver {
 public:
  explicit Capturer(const std::vector<at::Tensor>& inputs) {
    // With gradients off, the function's own stop-gradients cannot be told from the caller's.
    code_.differentiable = at::GradMode::is_enabled();
    for (const at::Tensor& input : inputs) {
      TORCH_CHECK(input.defined(), "capture: input ", inputs_.size(), " is undefined");
      check_capturable(input);
      // An alias, or the same tensor in the function's closure would be taken for the input.
      code_.inputs.push_back(add_outside(inputs_.emplace_back(input.alias())));
    }
  }

  const std::vector<at::Tensor>& inputs() const { return inputs_; }

  Values handle(const Call& call) override {
    try {
      return record(call);
    } catch (...) {
      interrupted_ = call.name();
      throw;
    }
  }

  void begin(const FunctionCall& function) override {
    interrupted_ = function.name;
    TORCH_CHECK(false, "capture: ", function.name,
                " is not a torch operator, so a program could not ",
                "replay it; call it outside the function, and pass its result as an input");
  }
  void end(c10::ArrayRef<c10::IValue> /*results*/, bool /*failed*/) override {}

  // `torch.tensor([x[0], x[1]])` reads values with our key switched off, but torch's profiler
  // callbacks still hear of it.
  static std::unique_ptr<at::ObserverContext> overhear(const at::RecordFunction& function) {
    if (std::string_view(function.name()) != kUnhookedRead) return nullptr;
    const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
    if (!keys.excluded_.has(kKey)) return nullptr;
    ModesVisible::for_each([&](Mode& mode) {
      auto* capturer = dynamic_cast<Capturer*>(&mode);
      if (capturer != nullptr) capturer->expect_value(function.inputs()[0].toTensor());
    });
    return nullptr;
  }

  Code finish(const std::vector<at::Tensor>& outputs) && {
    TORCH_CHECK(interrupted_.empty(), "capture: the function went on after ", interrupted_,
                " threw, which a program could not repeat; do not catch errors in it");
    check_not_reseeded();
    for (const at::Tensor& input : inputs_) slot_of(input);
    for (const at::Tensor& output : outputs) {
      TORCH_CHECK(output.defined(), "capture: output ", code_.outputs.size(), " is undefined");
      code_.outputs.push_back(slot_of(output));
    }
    const std::vector<bool> written = code_.written();
    for (const int64_t memory : shared_outside_) {
      TORCH_CHECK(!written[memory], "capture: the function writes to memory that several of its ",
                  "inputs or constants share; clone them apart, or take the views inside it");
    }
    return std::move(code_);
  }

 private:
  struct Known {
    int64_t slot;
    int64_t offset;
    const c10::TensorImpl* object;
    // A grad_fn on such a tensor can only come from a custom Function.
    bool made_without_grad = false;
  };
  struct Memory {
    int64_t first;
    // Every tensor that was seen in it, alive or not.
    std::vector<Known> members;
    bool exported = false;
  };

  Values record(const Call& call) {
    current_ = call.name();
    find_operator("capture", call.op().operator_name());
    TORCH_CHECK(torch::autograd::get_current_graph_task_id() == graph_task_,
                "capture: cannot replay a backward pass, which uses tensors that autograd saved ",
                "out of sight; capture the forward pass, and differentiate the program's results");
    TORCH_CHECK(call.name() != "aten::_make_dual" && call.name() != "aten::_unpack_dual",
                "capture: cannot replay forward-mode derivatives, which autograd computes out of ",
                "sight; capture the function itself, and differentiate the program");
    const at::AutogradState& autograd = at::AutogradState::get_tls_state();
    // As in the forward of a Python Function.
    if (!autograd.get_fw_grad_mode() && !autograd.get_inference_mode())
      code_.differentiable = false;

    Instruction instruction{.op = call.op().operator_name(),
                            .no_grad = !autograd.get_grad_mode(),
                            .pinned = is_pinned(call)};
    for (const c10::IValue& argument : call.arguments()) {
      instruction.arguments.push_back(operand_of(argument, /*is_result=*/false));
    }
    for (const at::Tensor& target : targets_of(call)) {
      instruction.writes.push_back(code_.slots[slot_of(target)].memory);
    }
    const c10::IValue* offset = argument_named(call, "storage_offset");
    TORCH_CHECK(offset == nullptr || offset->isNone() || is_inside(call.arguments()[0].toTensor()),
                "capture: ", call.name(),
                " is given a storage_offset into an input or a constant, ",
                "which may lie elsewhere on replay; clone that tensor first");

    const bool random = traits_of(call.op()).random;
    if (random) check_not_reseeded();
    Values results = call.run();
    if (random || aten_name(call).empty()) random_state_ = default_random_state();
    for (const c10::IValue& result : results) {
      instruction.results.push_back(operand_of(result, /*is_result=*/true));
    }
    code_.instructions.push_back(std::move(instruction));
    if (call.name() == kLastCallBeforeExport) {
      expect_value(results[0].toTensor());
      memories_.find(memory_of(results[0].toTensor()))->exported = true;
    }
    // A NumPy view sees later writes too.
    for (const at::Tensor& target : targets_of(call)) {
      if (memories_.find(memory_of(target))->exported) expect_value(target);
    }
    return results;
  }

  void check_not_reseeded() const {
    TORCH_CHECK(
        bytes_of(default_random_state()) == bytes_of(random_state_),
        "capture: the function seeds or restores torch's generator, which a program could not ",
        "repeat; do that outside it");
  }

  void expect_value(const at::Tensor& tensor) {
    const int64_t slot = slot_of(tensor);
    const auto expected = std::ssize(code_.slots);
    const at::Tensor value = constant_copy(innermost(tensor));
    code_.constants.push_back({expected, value});
    code_.slots.push_back({c10::DimVector(value.sizes()), c10::DimVector(value.strides()),
                           value.scalar_type(), expected});
    code_.instructions.push_back({.op = {std::string(kExpect), ""},
                                  .arguments = {{.slot = slot}, {.slot = expected}},
                                  .pinned = true});
  }

  Operand operand_of(const c10::IValue& value, bool is_result) {
    if (value.isTensor()) {
      const at::Tensor& tensor = value.toTensor();
      if (!tensor.defined()) return {};
      std::optional<c10::IValue> number = is_result ? std::nullopt : wrapped_number(tensor);
      if (number) return {.literal = std::move(*number)};
      return {.slot = is_result ? add_slot(tensor, !at::GradMode::is_enabled()) : slot_of(tensor)};
    }
    TORCH_CHECK(
        can_be_literal(value), "capture: cannot replay ", current_, ", which takes or returns a ",
        value.tagKind(), " here; ",
        value.isGenerator() ? "use torch's default generator" : "call it outside the function");
    if (!value.isList()) return {.literal = value};
    Operand list;
    if (tensors_in(value).empty()) return {.literal = value.toList().copy()};
    for (const c10::IValue& item : value.toListRef())
      list.items.push_back(operand_of(item, is_result));
    return list;
  }

  int64_t add_slot(const at::Tensor& tensor, bool made_without_grad = false) {
    check_capturable(tensor);
    const Known known{std::ssize(code_.slots), tensor.storage_offset(),
                      tensor.unsafeGetTensorImpl(), made_without_grad && !tensor.requires_grad()};
    Memory& memory = memories_.at(memory_of(tensor), {known.slot});
    // An operator such as `t_` changes the tensor behind its earlier slots too.
    if (known_.find(known.object) != nullptr) {
      std::erase_if(memory.members,
                    [&](const Known& member) { return member.object == known.object; });
    }
    memory.members.push_back(known);
    code_.slots.push_back({c10::DimVector(tensor.sizes()), c10::DimVector(tensor.strides()),
                           tensor.scalar_type(), memory.first});
    known_.at(tensor.unsafeGetTensorImpl(), known) = known;
    is_outside_.resize(code_.slots.size());
    return known.slot;
  }

  int64_t add_outside(const at::Tensor& tensor) {
    const int64_t slot = add_slot(tensor);
    is_outside_[slot] = true;
    if (code_.slots[slot].memory != slot) shared_outside_.push_back(code_.slots[slot].memory);
    return slot;
  }

  bool is_inside(const at::Tensor& tensor) {
    return !is_outside_[code_.slots[slot_of(tensor)].memory];
  }

  bool looks_like(const at::Tensor& tensor, const Known& known) const {
    const Slot& slot = code_.slots[known.slot];
    return tensor.sizes() == at::IntArrayRef(slot.sizes) && tensor.scalar_type() == slot.dtype &&
           tensor.strides() == at::IntArrayRef(slot.strides) &&
           tensor.storage_offset() == known.offset;
  }

  int64_t slot_of(const at::Tensor& tensor) {
    check_capturable(tensor);
    const Memory* memory = memories_.find(memory_of(tensor));
    if (const Known* known = known_.find(tensor.unsafeGetTensorImpl())) {
      TORCH_CHECK(memory != nullptr && memory->first == code_.slots[known->slot].memory &&
                      looks_like(tensor, *known),
                  "capture: a tensor was changed without an operator, as by assigning to its ",
                  ".data; use copy_");
      if ((known->made_without_grad && tensor.requires_grad()) || has_hooks(tensor))
        code_.differentiable = false;
      return known->slot;
    }
    TORCH_CHECK(Wrapper::of(tensor) == nullptr, "capture: the function uses a ",
                Wrapper::of(tensor)->type().name(), " tensor that is not among its inputs, and a ",
                "constant must be plain; pass it as an input");
    if (memory != nullptr) {
      if (const std::optional<int64_t> alias = detached_alias(tensor, *memory)) return *alias;
      TORCH_CHECK(is_outside_[memory->first], "capture: a tensor shares memory with one that the ",
                  "function computed, but no operator made it; take views with torch's operators");
    }
    const int64_t slot = add_outside(tensor);
    code_.constants.push_back({slot, constant_copy(tensor)});
    return slot;
  }

  // `x.data` is made without an operator. So is an alias of `x` from before the capture, but then
  // taking it for `x` would tie a constant to an input.
  std::optional<int64_t> detached_alias(const at::Tensor& tensor, const Memory& memory) {
    const auto alike = std::ranges::find_if(
        memory.members, [&](const Known& member) { return looks_like(tensor, member); });
    if (alike == memory.members.end() || tensor.is_conj() || tensor.is_neg()) return std::nullopt;
    TORCH_CHECK(memory.first >= std::ssize(code_.inputs),
                "capture: the function reaches the memory of input ", memory.first,
                " through another tensor, ",
                "such as its .data or a closure's; use detach(), or give a clone as the input");
    const int64_t original = alike->slot;
    const int64_t slot = add_slot(tensor);
    code_.instructions.push_back({.op = {"aten::detach", ""},
                                  .arguments = {{.slot = original}},
                                  .results = {{.slot = slot}}});
    return slot;
  }

  Code code_;
  WeakMap<c10::TensorImpl, Known> known_;
  WeakMap<c10::StorageImpl, Memory> memories_;
  std::vector<bool> is_outside_;
  std::vector<int64_t> shared_outside_;
  std::vector<at::Tensor> inputs_;
  at::Tensor random_state_ = default_random_state();
  // The call being recorded, and one that threw.
  std::string_view current_;
  std::string interrupted_;
  int graph_task_ = torch::autograd::get_current_graph_task_id();
};

}  // namespace

}  // namespace aleator::internal

aleator::Program aleator::capture(const TensorFunction& function,
                                  const std::vector<at::Tensor>& inputs) {
  using namespace internal;
  TORCH_CHECK(function, "capture: the function is null");
  Capturer capturer(inputs);
  std::vector<at::Tensor> outputs;
  {
    const at::RecordFunctionGuard callbacks_on;
    const at::CallbackHandle callback = at::addThreadLocalCallback(
        at::RecordFunctionCallback(&Capturer::overhear).needsInputs(true));
    const auto remover = c10::make_scope_exit([&] { at::removeCallback(callback); });
    const ModeScope scope(capturer);
    outputs = function(capturer.inputs());
  }
  return program_of(std::move(capturer).finish(outputs));
}
