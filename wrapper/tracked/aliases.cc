// Note [Aliases]
// Tracked tensors that share memory know each other, so a write can tell them all what they now
// depend on. A plain tensor that shares the memory cannot be told. So they remember it as their
// *lender*, and move to a copy before a write that brings new dependence.
//
// `table[z]` is a view for one sample, but must be a copy for many. It remembers its *origin*, and
// a write to it is written back there.
#include <ATen/core/grad_mode.h>

#include <mutex>

#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator::internal {
namespace {

// Two threads may view one tensor at once. Nothing under this lock may wait for Python's.
constinit std::mutex aliases_mutex;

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

struct Tracked::Aliases {
  struct Origin {
    at::Tensor base;
    c10::List<std::optional<at::Tensor>> indices;
    c10::weak_intrusive_ptr<Tracked> copy;
  };

  void add(const Tracked& member) {
    if (members.size() == members.capacity()) {
      members.erase(std::remove_if(members.begin(), members.end(),
                                   [](const auto& weak) { return weak.expired(); }),
                    members.end());
      members.reserve(2 * members.size());
    }
    auto* pointer = const_cast<Tracked*>(&member);
    c10::raw::weak_intrusive_ptr::incref(pointer);
    members.push_back(c10::weak_intrusive_ptr<Tracked>::reclaim(pointer));
  }

  c10::SmallVector<c10::weak_intrusive_ptr<Tracked>, 4> members;
  at::Tensor lender;
  std::optional<Origin> origin;
};

std::shared_ptr<Tracked::Aliases> Tracked::aliases() const {
  const std::lock_guard lock(aliases_mutex);
  if (!aliases_) {
    aliases_ = std::make_shared<Aliases>();
    aliases_->add(*this);
  }
  return aliases_;
}

void Tracked::join(const Tracked& member) {
  aliases_ = member.aliases();
  const std::lock_guard lock(aliases_mutex);
  aliases_->add(*this);
}

void Tracked::share_memory_with(const at::Tensor& other) {
  if (const Tracked* tracked = of(other)) {
    join(*tracked);
  } else {
    aliases()->lender = other;
  }
}

void Tracked::stand_for(const at::Tensor& base, const c10::IValue& indices) {
  Aliases& own = *aliases();
  own.origin = Aliases::Origin{base, indices.toOptionalTensorList(), own.members[0]};
}

std::vector<c10::intrusive_ptr<Tracked>> Tracked::with_aliases() {
  if (!aliases_) return {c10::intrusive_ptr<Tracked>::reclaim_copy(this)};
  const auto members = [&] {
    const std::lock_guard lock(aliases_mutex);
    return aliases_->members;
  }();
  std::vector<c10::intrusive_ptr<Tracked>> living;
  for (const auto& member : members) {
    if (auto alive = member.lock()) living.push_back(std::move(alive));
  }
  return living;
}

bool Tracked::has_aliases() const {
  const std::lock_guard lock(aliases_mutex);
  return aliases_ && std::ranges::count_if(aliases_->members,
                                           [](const auto& weak) { return !weak.expired(); }) > 1;
}

void Tracked::check_writable(std::string_view operation) const {
  if (!aliases_ || !aliases_->origin) return;
  const Aliases::Origin& origin = *aliases_->origin;
  TORCH_CHECK(of(origin.base) != nullptr, operation, ": cannot write to `table[z]`, since the ",
              "plain table could not keep z's plates and tags; write to a clone, or start from ",
              "`wrap(table, {})`");
  TORCH_CHECK(origin.copy._unsafe_get_target() == this, operation,
              ": cannot write to a view of `table[z]`; index once, as in `table[z, 0] = value`");
}

void Tracked::forget_lender() {
  if (aliases_) aliases_->lender.reset();
}

void Tracked::leave_lender(std::string_view operation) {
  if (!aliases_ || !aliases_->lender.defined()) return;
  const at::AutoGradMode keep_history(true);
  const at::Tensor& lender = aliases_->lender;
  const auto members = with_aliases();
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
    members[i]->become(std::move(moved[i]), members[i]->plates_);
  }
  forget_lender();
}

void Tracked::record_write(const Dependence& written) {
  for (const auto& member : with_aliases()) {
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
  if (aliases_ && aliases_->origin) {
    const at::Tensor self(c10::intrusive_ptr<Tracked>::reclaim_copy(this));
    aliases_->origin->base.index_put_(aliases_->origin->indices, self);
  }
}

}  // namespace aleator::internal
