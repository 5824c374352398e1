// The ring of Note [Aliases].
#include <ATen/core/grad_mode.h>

#include <mutex>

#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator::internal {
namespace {

// Held only to follow or change links, never across an operator or a destructor.
constinit std::mutex ring_mutex;

const at::TensorBase& autograd_base(const at::Tensor& tensor) {
  return tensor.is_view() ? tensor._base() : tensor;
}

// The view of `copy` that `view` is of `original`.
at::Tensor same_view(const at::Tensor& view, const at::Tensor& original, const at::Tensor& copy) {
  if (view.is_same(original)) return copy;
  const bool detached = !autograd_base(view).is_same(autograd_base(original));
  return (detached ? copy.detach() : copy)
      .as_strided(view.sizes(), view.strides(), view.storage_offset() - original.storage_offset());
}

}  // namespace

void Tracked::share_memory_with(const at::Tensor& other) {
  if (const Tracked* tracked = of(other)) {
    join_ring(*tracked);
  } else {
    lender_ = other;
  }
}

void Tracked::join_ring(const Tracked& member) {
  lender_ = member.lender_;
  const std::lock_guard lock(ring_mutex);
  linked_ = member.linked_ = true;
  next_ = member.next_;
  previous_ = next_->previous_;
  next_->previous_ = member.next_ = this;
}

void Tracked::leave_ring() {
  if (!linked_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(ring_mutex);
  next_->previous_ = previous_;
  previous_->next_ = next_;
  next_ = previous_ = this;
}

std::vector<c10::intrusive_ptr<Tracked>> Tracked::ring() const {
  std::vector<c10::intrusive_ptr<Tracked>> members;
  const std::lock_guard lock(ring_mutex);
  Tracked* member = next_;
  for (bool last = false; !last; member = member->next_) {
    last = member == this;
    // Fails for a tensor that another thread is destroying.
    if (Tracked* alive = c10::raw::weak_intrusive_ptr::lock(member)) {
      members.push_back(c10::intrusive_ptr<Tracked>::reclaim(alive));
    }
  }
  return members;
}

bool Tracked::has_aliases() const { return linked_ && ring().size() > 1; }

void Tracked::leave_lender(std::string_view operation) {
  if (!lender_.defined()) return;
  const at::AutoGradMode keep_history(true);
  const at::Tensor lender = lender_;
  const auto members = ring();
  std::vector<at::Tensor> moved;
  if (members.size() == 1) {
    moved.push_back(inner().clone());
  } else {
    const at::Tensor copy =
        lender.new_empty_strided(lender.sizes(), lender.strides()).copy_(lender);
    for (const auto& member : members) {
      const at::Tensor& view = member->inner();
      TORCH_CHECK(view.dtype() == lender.dtype() && !view.is_conj() && !view.is_neg(), operation,
                  ": the target shares memory with a plain tensor and with a reinterpreted view; ",
                  "wrap a clone of the plain tensor");
      moved.push_back(same_view(view, lender, copy));
    }
  }
  for (size_t i = 0; i < members.size(); ++i) {
    members[i]->lender_.reset();
    members[i]->become(std::move(moved[i]), members[i]->plates_);
  }
}

void Tracked::record_write(const Dependence& written) {
  for (const auto& member : ring()) {
    Dependence seen = written;
    // An alias that shows the plate's dimension, or hides another one under it, sees every index.
    for (int64_t i = 0; i < plates_.size(); ++i) {
      const int64_t position = member->plates_.position(plates_[i]);
      if (position < 0 || member->inner().stride(position) != inner().stride(i)) {
        seen.mix(plates_[i].id());
      }
    }
    member->dependence_.add(seen);
    member->become(member->inner(), member->plates_);
  }
}

}  // namespace aleator::internal
