#include "aleator/dispatch/modules/forward_hook.h"

#include <torch/csrc/autograd/graph_task.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/instancenorm.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <thread>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/trace/internal/originals.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator {
namespace {

// How to know a layer's result: it is that of one of these operators, when it takes these weights.
struct LastCall {
  // Each name has a space on either side.
  std::string_view operators;
  at::Tensor weights;

  bool is(const LastCall& other) const {
    return operators == other.operators && weights.is_same(other.weights);
  }
};

// Only for these very classes, since a subclass may have a `forward` of its own. It reads the
// members, which tying may have set to other tensors than those that were registered.
template <class... Layers>
void find_last_call(const torch::nn::Module& module, std::string_view operators, LastCall& found) {
  const auto read = [&]<class Layer>(const Layer& layer) {
    at::Tensor weights = layer.weight;
    if constexpr (requires { layer.bias; }) {
      if (layer.bias.defined()) weights = layer.bias;
    }
    if (weights.defined()) found = {operators, internal::Originals::of(weights)};
  };
  ((typeid(module) == typeid(Layers) ? read(static_cast<const Layers&>(module)) : void()), ...);
}

// With undefined weights for any other module.
LastCall last_call_of(const torch::nn::Module& module) {
  using namespace torch::nn;
  LastCall found;
  find_last_call<LinearImpl>(module, " addmm add_ matmul linear ", found);
  find_last_call<BilinearImpl>(module, " bilinear ", found);
  find_last_call<Conv1dImpl, Conv2dImpl, Conv3dImpl>(module, " conv1d conv2d conv3d ", found);
  find_last_call<ConvTranspose1dImpl, ConvTranspose2dImpl, ConvTranspose3dImpl>(
      module, " conv_transpose1d conv_transpose2d conv_transpose3d ", found);
  find_last_call<EmbeddingImpl>(module, " embedding ", found);
  find_last_call<EmbeddingBagImpl>(module, " embedding_bag ", found);
  find_last_call<PReLUImpl>(module, " prelu ", found);
  find_last_call<BatchNorm1dImpl, BatchNorm2dImpl, BatchNorm3dImpl>(module, " batch_norm ", found);
  find_last_call<InstanceNorm1dImpl, InstanceNorm2dImpl, InstanceNorm3dImpl>(
      module, " instance_norm ", found);
  find_last_call<LayerNormImpl>(module, " layer_norm ", found);
  find_last_call<GroupNormImpl>(module, " group_norm ", found);
  return found;
}

int64_t layers_like(const LastCall& last, const torch::nn::Module& model) {
  int64_t count = last_call_of(model).is(last) ? 1 : 0;
  for (const auto& child : model.children()) count += layers_like(last, *child);
  return count;
}

class LayerResult final : public Mode {
 public:
  LayerResult(LastCall last, ForwardHook::Function function)
      : last_(std::move(last)), function_(std::move(function)) {}

  Values handle(const Call& call) override {
    Values results = call.run();
    if (!gives_result(call)) return results;
    const at::Tensor result = results[0].toTensor();
    // The caller of an in-place operator goes on with its own tensor, and not with what we return.
    const at::Tensor replaced = function_(call.writes(0) ? result.clone() : result);
    if (!replaced.defined()) return results;
    if (!call.writes(0)) {
      results[0] = replaced;
      return results;
    }
    TORCH_CHECK(replaced.sizes() == result.sizes() && replaced.dtype() == result.dtype(),
                "ForwardHook: this layer adds its bias in place, so the function must keep the "
                "result's shape and dtype; or give the layer an input of two dimensions");
    result.copy_(replaced);
    return results;
  }

 private:
  // A view of a wrapper has no base, but shares its memory.
  bool is_weights(const at::Tensor& t) const {
    return internal::Originals::of(t).is_same(last_.weights) ||
           (Wrapper::of(last_.weights) != nullptr && internal::share_memory(t, last_.weights));
  }

  bool gives_result(const Call& call) const {
    bool takes_weights = false;
    for_each_tensor(call.arguments(), [&](const at::Tensor& t) { takes_weights |= is_weights(t); });
    if (!takes_weights || !call.name().starts_with("aten::")) return false;
    // An optimiser writes to the weights, and a backward pass multiplies by them.
    const bool writes_them = call.writes(0) && call.arguments()[0].isTensor() &&
                             is_weights(call.arguments()[0].toTensor());
    return !writes_them && torch::autograd::get_current_graph_task_id() == home_task_ &&
           last_.operators.find(" " + call.name().substr(6) + " ") != last_.operators.npos;
  }

  LastCall last_;
  ForwardHook::Function function_;
  int home_task_ = torch::autograd::get_current_graph_task_id();
  ModeScope scope_{*this};
};

// Stands in for a child of a Sequential.
struct HookedChild final : torch::nn::Module {
  at::Tensor forward(const at::Tensor& input) {
    const at::Tensor result = child.forward(input);
    const bool is_hooked = function && std::this_thread::get_id() == thread;
    const at::Tensor replaced = is_hooked ? function(result) : result;
    return replaced.defined() ? replaced : result;
  }

  std::shared_ptr<Module> clone(const std::optional<at::Device>& /*device*/) const override {
    TORCH_CHECK(false,
                "clone: a ForwardHook is on a child of this Sequential; clone it before the hook, "
                "or after");
  }

  torch::nn::AnyModule child;
  // Null once the hook has ended.
  ForwardHook::Function function;
  std::thread::id thread = std::this_thread::get_id();
};

class ChildResult {
 public:
  ChildResult(torch::nn::SequentialImpl& parent, size_t place, ForwardHook::Function function)
      : parent_(&parent), place_(place) {
    stand_in_->child = slot();
    stand_in_->function = std::move(function);
    slot() = torch::nn::AnyModule(stand_in_);
  }
  // Hooks on one child may end in any order.
  ~ChildResult() {
    stand_in_->function = nullptr;
    while (const auto ended = std::dynamic_pointer_cast<HookedChild>(slot().ptr())) {
      if (ended->function) break;
      slot() = ended->child;
    }
  }
  ChildResult(const ChildResult&) = delete;
  ChildResult& operator=(const ChildResult&) = delete;

 private:
  torch::nn::AnyModule& slot() const { return parent_->begin()[static_cast<ptrdiff_t>(place_)]; }

  torch::nn::SequentialImpl* parent_;
  size_t place_;
  std::shared_ptr<HookedChild> stand_in_ = std::make_shared<HookedChild>();
};

}  // namespace

ForwardHook::ForwardHook(torch::nn::Module& model, const std::string& name, Function function) {
  TORCH_CHECK(function != nullptr, "ForwardHook: function is null; give one");
  torch::nn::Module* module = &model;
  torch::nn::SequentialImpl* parent = nullptr;
  size_t place = 0;
  for (size_t start = 0; start < name.size();) {
    const size_t end = std::min(name.find('.', start), name.size());
    const std::vector<std::string> children = module->named_children().keys();
    place = std::ranges::find(children, name.substr(start, end - start)) - children.begin();
    TORCH_CHECK(place < children.size(), "ForwardHook: the model has no module '", name,
                "'; the choices for '", name.substr(start, end - start), "' are [",
                c10::Join(", ", children), "]");
    parent = dynamic_cast<torch::nn::SequentialImpl*>(module);
    module = module->children()[place].get();
    start = end + 1;
  }
  // A subclass may have a `forward` of its own.
  if (typeid(*module) == typeid(torch::nn::SequentialImpl) && !module->children().empty()) {
    parent = static_cast<torch::nn::SequentialImpl*>(module);
    place = parent->size() - 1;
    module = parent->children()[place].get();
  }
  // Another layer that shares the weights would be taken for this one.
  if (LastCall last = last_call_of(*module);
      last.weights.defined() && layers_like(last, model) == 1) {
    hooked_ = std::make_shared<LayerResult>(std::move(last), std::move(function));
    return;
  }
  TORCH_CHECK(
      parent != nullptr, "ForwardHook: libtorch does not show where the result of '", name, "', a ",
      module->name(),
      ", is made; hook a layer inside it that has weights of its own, or put it in a Sequential");
  hooked_ = std::make_shared<ChildResult>(*parent, place, std::move(function));
}

}  // namespace aleator
