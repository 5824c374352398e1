#include "aleator/dispatch/internal/shared_autograd.h"

#include <torch/csrc/autograd/variable.h>

#include <mutex>

#include "aleator/dispatch/internal/autograd_mirror.h"
#include "aleator/dispatch/mode.h"

namespace aleator::internal {

// `backward()` starts from a gradient that is wrapped like its tensor, and a custom Function may
// return one. The nodes beneath know only plain tensors.
class TakeOffWrappers final : public torch::autograd::FunctionPreHook {
 public:
  static void add_to(torch::autograd::Node& node) {
    const auto is_one = [](const auto& hook) {
      return dynamic_cast<const TakeOffWrappers*>(hook.get()) != nullptr;
    };
    if (std::ranges::none_of(node.pre_hooks(), is_one))
      node.add_pre_hook(std::make_unique<TakeOffWrappers>());
  }

  torch::autograd::variable_list operator()(const torch::autograd::variable_list& given) override {
    torch::autograd::variable_list gradients = given;
    for (at::Tensor& gradient : gradients) {
      while (Wrapper::of(gradient) != nullptr && Wrapper::of(gradient)->is_transparent())
        gradient = at::Tensor(Wrapper::of(gradient)->inner());
    }
    return gradients;
  }
};

class SharedAutograd::Meta final : public torch::autograd::AutogradMeta {
 public:
  // `former` is what autograd put on a copy of a wrapper, or null.
  Meta(Wrapper& wrapper, const AutogradMeta* former) : wrapper_(&wrapper) {
    if (former == nullptr) return;
    grad_fn_ = former->grad_fn_;
    output_nr_ = former->output_nr_;
    requires_grad_ = former->requires_grad_;
  }

  // Autograd asks this before it reads the edge.
  bool requires_grad() const override {
    const_cast<Meta*>(this)->follow();
    return AutogradMeta::requires_grad();
  }

  const at::Tensor& grad() const override {
    const at::Tensor& gradient = inner_meta().grad();
    if (!gradient.defined() || Wrapper::of(gradient) != nullptr) return gradient;
    // The same wrapper for the same gradient, since callers keep the reference.
    if (!wrapped_gradient_.defined() || !Wrapper::of(wrapped_gradient_)->inner_.is_same(gradient))
      wrapped_gradient_ = wrapper_->rewrap(gradient);
    return wrapped_gradient_;
  }

  at::Tensor& mutable_grad() override {
    was_cleared_ = true;
    wrapped_gradient_.reset();
    return inner_meta().mutable_grad();
  }

  void follow() {
    const std::lock_guard lock(following_);
    take_changes();
    const at::Tensor& inner = wrapper_->inner_;
    torch::autograd::Edge edge = inner.requires_grad() ? edge_of(inner) : torch::autograd::Edge();
    if (edge != edge_) share(std::move(edge));
  }

 private:
  AutogradMeta& inner_meta() const {
    return *torch::autograd::impl::materialize_autograd_meta(wrapper_->inner_);
  }

  // From the wrapper to the inner tensor.
  void take_changes() {
    at::Tensor& inner = wrapper_->inner_;
    if (grad_fn_ && grad_fn_ != edge_.function) {
      // A custom Function clears the gradient of an input that it wrote to. Nobody can have
      // cleared that of a new result.
      TORCH_CHECK(!was_cleared_, "a custom autograd Function wrote to a ", wrapper_->type().name(),
                  " tensor, whose aliases would lose that gradient; have it return a new tensor");
      const ModesOff unseen;
      inner = inner.tensor_data();
      torch::autograd::impl::set_gradient_edge(inner, {grad_fn_, output_nr_});
    } else if (requires_grad_ != is_leaf_ && inner.is_leaf()) {
      inner.set_requires_grad(requires_grad_);
    }
  }

  torch::autograd::Edge edge_of(const at::Tensor& inner) const {
    if (torch::autograd::Edge edge = edge_to(inner); edge.is_valid()) return edge;
    const NodePtr refusal = make_node<MirrorNode>(wrapper_->type(), inner);
    expect_gradient(*refusal, inner.options(), inner.sym_sizes());
    return {refusal, 0};
  }

  void share(torch::autograd::Edge edge) {
    edge_ = std::move(edge);
    requires_grad_ = is_leaf_ = edge_.is_valid() && wrapper_->inner_.is_leaf();
    grad_fn_ = is_leaf_ ? NodePtr() : edge_.function;
    grad_accumulator_ = is_leaf_ ? edge_.function : NodePtr();
    output_nr_ = edge_.input_nr;
    cpp_hooks_list_ = is_leaf_ ? hooks_of_leaf() : nullptr;
    if (edge_.is_valid()) TakeOffWrappers::add_to(*edge_.function);
  }

  // `register_hook` adds to this list, and tells nobody.
  std::shared_ptr<torch::autograd::hooks_list> hooks_of_leaf() const {
    AutogradMeta& leaf = inner_meta();
    if (!leaf.cpp_hooks_list_) {
      // Making the list drops any hook from another language.
      auto others = std::exchange(leaf.hooks_, {});
      torch::autograd::impl::create_cpp_hook(wrapper_->inner_);
      std::ranges::move(others, std::back_inserter(leaf.hooks_));
    }
    return leaf.cpp_hooks_list_;
  }

  Wrapper* wrapper_;
  std::mutex following_;
  // As they were when the two last agreed. The edge keeps a leaf's accumulator alive.
  torch::autograd::Edge edge_;
  bool is_leaf_ = false;
  bool was_cleared_ = false;
  mutable at::Tensor wrapped_gradient_;
};

void SharedAutograd::follow_write(const at::Tensor& tensor) {
  Wrapper* wrapper = Wrapper::of(tensor);
  if (wrapper == nullptr || !wrapper->is_transparent_) return;
  wrapper->show(Appearance::of(wrapper->inner_));
  wrapper->share_autograd();
}

}  // namespace aleator::internal

void aleator::Wrapper::share_autograd() {
  using Meta = internal::SharedAutograd::Meta;
  const auto* former = static_cast<torch::autograd::AutogradMeta*>(autograd_meta());
  if (former == nullptr || typeid(*former) != typeid(Meta)) {
    if (is_inference() ||
        !torch::autograd::isDifferentiableType(c10::typeMetaToScalarType(dtype())))
      return;
    set_autograd_meta(std::make_unique<Meta>(*this, former));
  }
  static_cast<Meta*>(autograd_meta())->follow();
}
