// The state behind a tracked tensor.
//
// Note [Logical and physical]
// The wrapper is the *logical* tensor: it reports the sizes and strides of one sample. Its inner
// tensor is the *physical* one, with a leading dimension for each plate, oldest first.
// Plates (a, b) over logical [3]: physical [A, B, 3].
#pragma once

#include <functional>
#include <memory>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/wrapper.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

// The handler defines these two. The second installs the hook, so it waits for the first tensor.
const WrapperType& tracked_type();
void register_tracked_kernels();

// Note [Deferred selections]
// With a plated `z`, `table[z]` copies a whole matrix for each sample, though a mixture of experts
// only multiplies by it. So a large selection is not copied until something reads its physical
// tensor, and a matrix product goes to the table instead.
struct Selection {
  // Plain, of the shape [choices, rows, columns]. A copy, which later writes do not reach.
  at::Tensor table;
  // Physical, and in range.
  at::Tensor index;
  bool transposed = false;
  // How many checkpoints it was made in.
  size_t checkpoints = 0;
  // Sees that nobody has hooked its gradient, which a product does not compute. May be null.
  std::function<void()> check_no_hooks;
};

struct Centring;
struct LinearForm;

class Tracked final : public Wrapper {
 public:
  Tracked(at::Tensor&& physical, const PlateSet& plates, Dependence&& dependence);

  // Null unless the outermost wrapper of `tensor` is a tracked one.
  static Tracked* of(const at::TensorBase& tensor) {
    Wrapper* wrapper = Wrapper::of(tensor);
    return wrapper != nullptr && &wrapper->type() == &tracked_type()
               ? static_cast<Tracked*>(wrapper)
               : nullptr;
  }

  const PlateSet& plates() const { return plates_; }
  const Dependence& dependence() const {
    if (C10_UNLIKELY(missed_writes_.load(std::memory_order_acquire))) catch_up();
    return dependence_;
  }

  const at::Tensor* all_values() const override { return &inner(); }
  void note_failure() const override { dependence().report_failure(); }
  void note_lost_derivative() override { dependence_.doubt(lost_derivative()); }
  at::Tensor rewrap(at::Tensor other) const override;
  c10::intrusive_ptr<Description> describe() const override;
  std::string describe_sample(at::IntArrayRef index) const override {
    return describe()->describe_sample(index);
  }
  // Says that this new result may not be what was meant, through an owner of its sources. With no
  // owner, advice becomes a doubt, and anything else throws.
  void complain(const std::string& message, bool is_advice);

  // Makes this tensor stand for another physical one.
  void become(at::Tensor physical, PlateSet plates);

  // See Note [Deferred selections]. `selection` is null once the copy is made.
  static at::Tensor make_deferred(Selection selection, const PlateSet& plates,
                                  Dependence dependence);
  const Selection* selection() const { return selection_.get(); }

  // The rest are Note [Aliases].

  // Records that this new tensor shares memory with `other`, which may be plain.
  void share_memory_with(const at::Tensor& other);
  // Records that this new tensor is a copy of `base[indices]`, where one sample would be a view.
  void stand_for(const at::Tensor& base, const c10::IValue& indices);
  // Records that this new alias of a tracked tensor hides one of its dimensions as `plate`.
  void note_hidden(const Plate& plate);
  bool has_aliases() const;
  // How many writes it has shared with them.
  int64_t writes_by_aliases() const;
  bool is_alone() const override;
  // Throws if a write could not reach all the memory that this tensor stands for.
  void check_writable(std::string_view operation) const;
  // Moves this tensor and its aliases to a copy, if they share memory with a plain tensor.
  void leave_plain_base(std::string_view operation);
  // Moves them to a copy that has these plates too, or throws.
  void grow_with_aliases(const PlateSet& plates, std::string_view operation);
  // After an operator wrote a value with this dependence to the inner tensor.
  void record_write(const Dependence& written);
  // After a piecewise constant operator overwrote all of the tensor. See Note [Paths].
  void cut_paths() { dependence_.cut(); }
  // Before `detach_`.
  void detach_paths() {
    dependence_.paths().detach_all();
    dependence_.forgive_jumps();
  }
  // For a tensor without aliases whose inner tensor was replaced by one with memory of its own.
  void forget_plain_base();

  void release_resources() override;

  // See Note [Linear forms]. Read it with `linear_form_of`.
  std::shared_ptr<const LinearForm> form;
  // See Note [Centring].
  std::shared_ptr<const Centring> centring;
  bool has_form() const { return form || centring; }
  // See `origin_of`.
  std::shared_ptr<const void> origin;

 private:
  friend class TensorLock;
  struct Aliases;

  void mirror_autograd() override;
  void adopt_custom_function() override;
  void compute_inner() override;
  void mark_if_index();
  void settle_paths();

  void join(const Tracked& member);
  void tell_aliases(const Dependence& written);
  void catch_up() const;
  void follow_origin();
  std::shared_ptr<Aliases> aliases() const;
  // This tensor and its living aliases.
  std::vector<c10::intrusive_ptr<Tracked>> with_aliases();

  // See Note [Threads].
  uint8_t lock_number_;
  PlateSet plates_;
  mutable Dependence dependence_;
  mutable std::atomic<bool> missed_writes_ = false;
  // Made when the first alias is.
  mutable std::shared_ptr<Aliases> aliases_;
  std::unique_ptr<Selection> selection_;
};

}  // namespace aleator::internal
