// Note [Aliases]
// Tracked tensors that share memory form a group, so a write through one adds to what they all
// depend on. A plain tensor that shares the memory cannot be told. So the group remembers it as its
// *plain base*, and moves to a copy before a write that brings new dependence.
//
// A write that brings a new plate moves the group to a copy that has the plate.
//
// `table[z]` is a view for one sample, but must be a copy for many. It remembers its *origin*: a
// write to it is written back there, and a write there is read into it again.
#include <ATen/core/grad_mode.h>
#include <c10/util/strides.h>

#include <mutex>

#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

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

using Roll = c10::SmallVector<c10::weak_intrusive_ptr<Tracked>, 2>;

// Call this with the lock held.
void enrol(Roll& roll, const Tracked& tensor) {
  if (roll.size() == roll.capacity()) {
    const auto expired = [](const auto& weak) { return weak.expired(); };
    roll.erase(std::remove_if(roll.begin(), roll.end(), expired), roll.end());
    roll.reserve(2 * roll.size());
  }
  auto* pointer = const_cast<Tracked*>(&tensor);
  c10::raw::weak_intrusive_ptr::incref(pointer);
  roll.push_back(c10::weak_intrusive_ptr<Tracked>::reclaim(pointer));
}

std::vector<c10::intrusive_ptr<Tracked>> living(const Roll& roll) {
  const Roll copy = [&] {
    const std::lock_guard lock(aliases_mutex);
    return roll;
  }();
  std::vector<c10::intrusive_ptr<Tracked>> tensors;
  for (const auto& weak : copy) {
    if (auto alive = weak.lock()) tensors.push_back(std::move(alive));
  }
  return tensors;
}

}  // namespace

struct Tracked::Aliases {
  struct Origin {
    at::Tensor base;
    c10::List<std::optional<at::Tensor>> indices;
    c10::weak_intrusive_ptr<Tracked> copy;
  };

  Roll members;
  // All that was written, for members to add when they are next read; and those that have added it.
  Dependence written;
  int64_t writes = 0;
  Roll up_to_date;
  // The tensors whose origin is one of the members.
  Roll followers;
  // The ancestries of plates that some members show as a dimension, or hide another dimension
  // under.
  c10::SmallVector<uint64_t, 1> hidden;
  at::Tensor plain_base;
  std::optional<Origin> origin;
};

std::shared_ptr<Tracked::Aliases> Tracked::aliases() const {
  const std::lock_guard lock(aliases_mutex);
  if (!aliases_) {
    aliases_ = std::make_shared<Aliases>();
    enrol(aliases_->members, *this);
    enrol(aliases_->up_to_date, *this);
  }
  return aliases_;
}

void Tracked::join(const Tracked& member) {
  aliases_ = member.aliases();
  lock_number_ = member.lock_number_;
  const std::lock_guard lock(aliases_mutex);
  enrol(aliases_->members, *this);
  enrol(aliases_->up_to_date, *this);
}

void Tracked::share_memory_with(const at::Tensor& other) {
  if (const Tracked* tracked = of(other)) {
    join(*tracked);
  } else {
    aliases()->plain_base = other;
  }
}

void Tracked::note_hidden(const Plate& plate) {
  const std::lock_guard lock(aliases_mutex);
  const uint64_t ancestry = state_of(plate).ancestry;
  if (std::ranges::count(aliases_->hidden, ancestry) == 0) aliases_->hidden.push_back(ancestry);
}

void Tracked::stand_for(const at::Tensor& base, const c10::IValue& indices) {
  Aliases& own = *aliases();
  own.origin = Aliases::Origin{base, indices.toOptionalTensorList(), own.members[0]};
  const Tracked* table = of(base);
  if (table == nullptr) return;
  lock_number_ = table->lock_number_;
  const std::shared_ptr<Aliases> theirs = table->aliases();
  const std::lock_guard lock(aliases_mutex);
  enrol(theirs->followers, *this);
}

std::vector<c10::intrusive_ptr<Tracked>> Tracked::with_aliases() {
  if (!aliases_) return {c10::intrusive_ptr<Tracked>::reclaim_copy(this)};
  return living(aliases_->members);
}

bool Tracked::is_alone() const {
  return !has_aliases() &&
         (!aliases_ || (!aliases_->origin && living(aliases_->followers).empty()));
}

bool Tracked::has_aliases() const {
  const std::lock_guard lock(aliases_mutex);
  return aliases_ && std::ranges::any_of(aliases_->members, [&](const auto& weak) {
           return weak._unsafe_get_target() != this && !weak.expired();
         });
}

int64_t Tracked::writes_by_aliases() const { return aliases_ ? aliases_->writes : 0; }

void Tracked::check_writable(std::string_view operation) const {
  if (!aliases_ || !aliases_->origin) return;
  const Aliases::Origin& origin = *aliases_->origin;
  ALEATOR_REQUIRE(
      of(origin.base) != nullptr, operation, ": cannot write to `table[z]`, since the ",
      "plain table could not keep z's plates and tags; write to a clone, or start from ",
      "`wrap(table)`");
  ALEATOR_REQUIRE(
      origin.copy._unsafe_get_target() == this, operation,
      ": cannot write to a view of `table[z]`; index once, as in `table[z, 0] = value`");
}

void Tracked::forget_plain_base() {
  if (aliases_) aliases_->plain_base.reset();
}

void Tracked::leave_plain_base(std::string_view operation) {
  if (!aliases_ || !aliases_->plain_base.defined()) return;
  const at::AutoGradMode keep_history(true);
  const at::Tensor& plain_base = aliases_->plain_base;
  const auto members = with_aliases();
  std::vector<at::Tensor> moved;
  if (members.size() == 1) {
    moved.push_back(inner().clone());
  } else {
    const at::Tensor copy =
        plain_base.new_empty_strided(plain_base.sizes(), plain_base.strides()).copy_(plain_base);
    for (const auto& member : members) {
      const at::Tensor& view = member->inner();
      ALEATOR_REQUIRE(
          view.dtype() == plain_base.dtype() && !view.is_conj() && !view.is_neg(), operation,
          ": the target shares memory with a plain tensor and with a reinterpreted view; ",
          "wrap a clone of the plain tensor");
      moved.push_back(same_view(view, plain_base, copy));
    }
  }
  for (size_t i = 0; i < members.size(); ++i) {
    members[i]->become(std::move(moved[i]), members[i]->plates_);
  }
  forget_plain_base();
}

// The new plates go outermost in memory, so each member is the same view of each copy as before.
void Tracked::grow_with_aliases(const PlateSet& plates, std::string_view operation) {
  const at::AutoGradMode keep_history(true);
  const auto members = with_aliases();
  at::Tensor whole = aliases_->plain_base.defined() ? aliases_->plain_base : inner();
  const auto rank = [](const at::TensorBase& t) { return std::pair(t.numel(), t.requires_grad()); };
  for (const auto& member : members) {
    for (const at::TensorBase& t :
         {at::TensorBase(member->inner()), autograd_base(member->inner())}) {
      if (t.is_non_overlapping_and_dense() && rank(t) > rank(whole)) whole = at::Tensor(t);
    }
  }
  PlateSet added = plates;
  for (const Plate& plate : plates_) added = added.without(plate);
  for (const auto& member : members) {
    const at::Tensor& view = member->inner();
    const int64_t start = view.storage_offset() - whole.storage_offset();
    const bool within =
        start >= 0 && start + extent_of(view.sizes(), view.strides()) <= whole.numel();
    const auto has = [&](const Plate& plate) { return member->plates_.contains(plate); };
    ALEATOR_REQUIRE((within || view.numel() == 0) && whole.is_non_overlapping_and_dense() &&
                        !aliases_->origin && view.dtype() == whole.dtype() && !view.is_conj() &&
                        !view.is_neg() && std::ranges::none_of(added, has),
                    operation, ": the target lacks the plates [", added,
                    "] of the value written, and ",
                    "cannot grow them while it shares memory with a reinterpreted view or with ",
                    "`table[z]`; add them with `expand(buffer, plate)` before taking views");
  }
  const at::Tensor copies =
      whole.as_strided(whole.numel(), 1).repeat(static_cast<int64_t>(added.count()));
  const c10::DimVector steps = c10::contiguous_strides(added.sizes(whole.numel()));
  std::vector<std::pair<at::Tensor, PlateSet>> grown;
  for (const auto& member : members) {
    const at::Tensor& view = member->inner();
    PlateSet all = member->plates_;
    all.add(added, operation);
    c10::DimVector strides(view.strides());
    for (int64_t i = 0; i < added.size(); ++i)
      strides.insert(strides.begin() + all.position(added[i]), steps[i]);
    const bool detached =
        !view.is_inference() && !autograd_base(view).is_same(autograd_base(whole));
    grown.emplace_back((detached ? copies.detach() : copies)
                           .as_strided(all.sizes(member->sizes()), strides,
                                       view.storage_offset() - whole.storage_offset()),
                       std::move(all));
  }
  for (size_t i = 0; i < members.size(); ++i) members[i]->become(grown[i].first, grown[i].second);
  forget_plain_base();
}

void Tracked::catch_up() const {
  const std::lock_guard lock(aliases_mutex);
  if (!missed_writes_) return;
  dependence_.add(aliases_->written);
  enrol(aliases_->up_to_date, *this);
  missed_writes_ = false;
}

void Tracked::tell_aliases(const Dependence& written) {
  if (aliases_) ++aliases_->writes;
  // Autograd looks at a member without asking first, so a new history must reach each at once.
  // Any other write waits to be read, or filling a buffer through kept views would be quadratic.
  const bool can_wait = aliases_ && aliases_->hidden.empty() && !inner().requires_grad() &&
                        !written.paths().attached && !written.paths().cut;
  if (can_wait) {
    become(inner(), plates_);
    const std::lock_guard lock(aliases_mutex);
    aliases_->written.add(written);
    for (const auto& weak : aliases_->up_to_date) weak._unsafe_get_target()->missed_writes_ = true;
    aliases_->up_to_date.clear();
  } else {
    // Through a plate that the members do not all see alike, a member can see any index.
    Dependence seen = written;
    if (aliases_) {
      for (const uint64_t ancestry : aliases_->hidden) seen.mix(ancestry);
    }
    for (const auto& member : with_aliases()) {
      member->dependence_.add(member.get() == this ? written : seen);
      member->become(member->inner(), member->plates_);
    }
  }
  if (!aliases_) return;
  for (const auto& follower : living(aliases_->followers)) follower->follow_origin();
}

void Tracked::follow_origin() {
  const at::AutoGradMode keep_history(true);
  const at::Tensor now = aliases_->origin->base.index(aliases_->origin->indices);
  if (has_aliases()) {
    ALEATOR_REQUIRE(
        plates_of(now) == plates_, "the write gave a table the plates ", plates_of(now),
        ", which a view of `table[z]` cannot take on; clone `table[z]` before viewing it");
    inner().copy_(physical_of(now));
  } else {
    become(physical_of(now), plates_of(now));
  }
  tell_aliases(dependence_of(now));
}

void Tracked::record_write(const Dependence& written) {
  tell_aliases(written);
  if (aliases_ && aliases_->origin) {
    const at::Tensor self(c10::intrusive_ptr<Tracked>::reclaim_copy(this));
    aliases_->origin->base.index_put_(aliases_->origin->indices, self);
  }
}

}  // namespace aleator::internal
