// The state behind Note [Deferred selections].
#include <ATen/core/grad_mode.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/functions/utils.h>

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {
namespace {

// The selection has its place in autograd's graph from the start, whenever its values come.
class SelectionBackward final : public torch::autograd::Node {
 public:
  explicit SelectionBackward(const Selection& selection)
      : Node(torch::autograd::collect_next_edges(selection.table)),
        sizes_(selection.table.sizes()),
        index_(selection.index.flatten()),
        transposed_(selection.transposed) {}

  std::string name() const override { return "SelectionBackward"; }

  void check_no_hooks() const {
    TORCH_CHECK(tensor_pre_hooks_.empty() && retains_grad_hooks_.empty(),
                "register_hook, retain_grad: table[index] was multiplied before it was hooked, so "
                "its gradient goes straight to the table; hook it before you use it");
  }

 private:
  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override {
    if (!gradients[0].defined()) return {gradients[0]};
    const at::Tensor matrices = (transposed_ ? gradients[0].mT() : gradients[0]).flatten(0, -3);
    return {matrices.new_zeros(sizes_).index_add(0, index_, matrices)};
  }

  c10::DimVector sizes_;
  at::Tensor index_;
  bool transposed_;
};

c10::DimVector sizes_of(const Selection& selection) {
  c10::DimVector sizes(selection.index.sizes());
  sizes.append({selection.table.size(1), selection.table.size(2)});
  return sizes;
}

}  // namespace

at::Tensor Tracked::make_deferred(Selection selection, const PlateSet& plates,
                                  Dependence dependence) {
  // Memory for one sample, which is never touched, stands for all of them.
  const c10::DimVector sizes = sizes_of(selection);
  at::Tensor blank =
      selection.table.new_empty(at::IntArrayRef(sizes).slice(plates.size())).expand(sizes);
  blank = (selection.transposed ? blank.mT() : blank).variable_data();
  if (selection.table.requires_grad() && at::GradMode::is_enabled()) {
    const auto node = make_node<SelectionBackward>(selection);
    torch::autograd::set_history(blank, node);
    selection.check_no_hooks = [node, untransposed = std::move(selection.check_no_hooks)] {
      node->check_no_hooks();
      if (untransposed) untransposed();
    };
  } else {
    selection.table = selection.table.detach();
  }
  at::Tensor result = make_tracked(std::move(blank), plates, std::move(dependence));
  of(result)->selection_ = std::make_unique<Selection>(std::move(selection));
  of(result)->set_deferred(true);
  return result;
}

void Tracked::compute_inner() {
  const TensorLock lock(at::Tensor(c10::intrusive_ptr<Tracked>::reclaim_copy(this)));
  if (!is_deferred()) return;
  // Whatever reads it first, it is what it would have been when it was made.
  const at::Tensor blank = inner_unchecked();
  const c10::impl::ForceDispatchKeyGuard no_modes(c10::default_included_set,
                                                  c10::default_excluded_set);
  const c10::InferenceMode as_then(blank.is_inference());
  at::Tensor copy = [&] {
    const at::NoGradGuard no_grad;
    const at::Tensor matrices =
        selection_->table.index_select(0, selection_->index.flatten()).view(sizes_of(*selection_));
    return (selection_->transposed ? matrices.mT() : matrices).variable_data();
  }();
  if (blank.requires_grad())
    torch::autograd::impl::set_gradient_edge(copy, torch::autograd::impl::gradient_edge(blank));
  become(std::move(copy), plates_);
  selection_.reset();
  set_deferred(false);
}

}  // namespace aleator::internal
