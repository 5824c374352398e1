// The state behind a tracked tensor.
//
// Its inner tensor holds every sample: one leading dimension for each plate, then the sample's own.
// Such a tensor is called *stacked* here. The wrapper reports the sizes and strides of one sample.
#pragma once

#include <memory>

#include "aleator/dispatch/memory.h"
#include "aleator/dispatch/wrapper.h"
#include "aleator/wrapper/tracked/dependence.h"
#include "aleator/wrapper/tracked/plate_set.h"

namespace aleator::internal {

const WrapperType& tracked_type();

class Tracked final : public Wrapper {
 public:
  Tracked(at::Tensor&& stacked, const PlateSet& plates, Dependence&& dependence);

  static at::Tensor make(at::Tensor stacked, const PlateSet& plates, Dependence dependence) {
    return Wrapper::make<Tracked>(std::move(stacked), plates, std::move(dependence));
  }
  // Null unless the outermost wrapper of `tensor` is a tracked one.
  static Tracked* of(const at::TensorBase& tensor) {
    Wrapper* wrapper = Wrapper::of(tensor);
    return wrapper != nullptr && &wrapper->type() == &tracked_type()
               ? static_cast<Tracked*>(wrapper)
               : nullptr;
  }

  const PlateSet& plates() const { return plates_; }
  const Dependence& dependence() const { return dependence_; }

  const at::Tensor* all_values() const override { return &inner(); }
  at::Tensor rewrap(at::Tensor other) const override;
  c10::intrusive_ptr<Description> describe() const override;
  // Makes this tensor stand for another stacked one.
  void become(at::Tensor stacked, PlateSet plates);

  // The rest are Note [Aliases].

  // Records that this new tensor shares memory with `other`, which may be plain.
  void share_memory_with(const at::Tensor& other);
  // Records that this new tensor is a copy of `base[indices]`, where one sample would be a view.
  void stand_for(const at::Tensor& base, const c10::IValue& indices);
  // Records that this new alias of a tracked tensor hides one of its dimensions as `plate`.
  void note_hidden(const Plate& plate);
  bool has_aliases() const;
  bool is_alone() const override;
  // Throws if a write could not reach all the memory that this tensor stands for.
  void check_writable(std::string_view operation) const;
  void leave_lender(std::string_view operation);
  // After an operator wrote a value with this dependence to the inner tensor.
  void record_write(const Dependence& written);
  // After a step overwrote all of it. See Note [Paths].
  void cut_paths() { dependence_.paths().cut_all(); }
  // For a tensor without aliases whose inner tensor was replaced by one with memory of its own.
  void forget_lender();

  void release_resources() override;

 private:
  struct Aliases;

  void mirror_autograd() override;
  void adopt_custom_function() override;
  void mark_if_index();
  void settle_paths();

  void join(const Tracked& member);
  void tell_aliases(const Dependence& written);
  void follow_origin();
  std::shared_ptr<Aliases> aliases() const;
  // This tensor and its living aliases.
  std::vector<c10::intrusive_ptr<Tracked>> with_aliases();

  PlateSet plates_;
  Dependence dependence_;
  // Made when the first alias is.
  mutable std::shared_ptr<Aliases> aliases_;
};

// These take plain tensors too, as having no plate and no dependence.
const PlateSet& plates_of(const at::Tensor& tensor);
const Dependence& dependence_of(const at::Tensor& tensor);
// Like the two above, a reference that lives only as long as `tensor`.
inline const at::Tensor& stacked_of(const at::Tensor& tensor) {
  const Tracked* tracked = Tracked::of(tensor);
  return tracked != nullptr ? tracked->inner() : tensor;
}

// Throws, naming `operation`, unless the three functions above tell the truth about `tensor`.
void check_readable(const at::Tensor& tensor, std::string_view operation);

}  // namespace aleator::internal
