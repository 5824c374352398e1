#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

#include <ATen/core/grad_mode.h>

#include <bit>
#include <thread>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/dispatch/internal/transforms.h"

namespace aleator::internal {
namespace {

Appearance one_sample(const at::Tensor& physical, int64_t plates) {
  TORCH_CHECK(physical.layout() == at::kStrided && !physical.is_nested(),
              "tracked: cannot wrap a sparse, nested or mkldnn tensor; make it a dense one first");
  return {physical.sizes().slice(plates), physical.strides().slice(plates),
          physical.storage_offset(), physical.dtype()};
}

// Every call takes one and hardly any waits, so it is cheaper to take than a std::mutex, and slower
// to wait for. A cache line each. Threads past the 64th share them.
class alignas(64) ThreadMutex {
 public:
  bool try_lock() { return !taken_.exchange(true, std::memory_order_acquire); }
  void lock() {
    while (!try_lock()) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> taken_ = false;
};
constinit std::array<ThreadMutex, 64> thread_mutexes;

struct ThreadState {
  int lock_number = -1;
  bool holds_locks = false;
};
constinit thread_local ThreadState this_thread;

uint8_t own_lock_number() {
  constinit static std::atomic<size_t> threads = 0;
  int& number = this_thread.lock_number;
  if (number < 0) number = static_cast<int>(threads++ % thread_mutexes.size());
  return number;
}

}  // namespace

uint64_t TensorLock::bit_of(const at::Tensor& tensor) {
  const Tracked* tracked = Tracked::of(tensor);
  return tracked != nullptr ? uint64_t{1} << tracked->lock_number_ : 0;
}

TensorLock::TensorLock(c10::ArrayRef<at::Tensor> tensors) {
  uint64_t locks = 0;
  for (const at::Tensor& tensor : tensors) locks |= bit_of(tensor);
  take(locks);
}

TensorLock::TensorLock(const Call& call) {
  uint64_t locks = 0;
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) { locks |= bit_of(tensor); });
  take(locks);
}

// In the order of their numbers, so that two threads cannot wait for each other.
void TensorLock::take(uint64_t locks) {
  holding_ = &this_thread.holds_locks;
  if (locks == 0 || std::exchange(*holding_, true)) return;
  for (held_ = locks; locks != 0; locks &= locks - 1) {
    ThreadMutex& mutex = thread_mutexes[std::countr_zero(locks)];
    if (!mutex.try_lock()) host.wait([&] { mutex.lock(); });
  }
}

void TensorLock::release() const {
  for (uint64_t locks = held_; locks != 0; locks &= locks - 1) {
    thread_mutexes[std::countr_zero(locks)].unlock();
  }
  *holding_ = false;
}

Tracked::Tracked(at::Tensor&& physical, const PlateSet& plates, Dependence&& dependence)
    : Wrapper(tracked_type(), std::move(physical), one_sample(physical, plates.size())),
      lock_number_(own_lock_number()),
      plates_(plates),
      dependence_(std::move(dependence)) {
  [[maybe_unused]] static const bool registered = (register_tracked_kernels(), true);
  mark_if_index();
  if (dependence_.paths().attached || dependence_.varies()) settle_paths();
}

// See Note [Paths].
void Tracked::settle_paths() {
  if (inner_unchecked().requires_grad()) return;
  const bool is_whole = at::isIntegralType(data_type_.toScalarType(), /*includeBool=*/true);
  if (Paths& paths = dependence_.paths(); paths.attached && !at::GradMode::is_enabled()) {
    dependence_.doubt(paths.attached);
    paths.detach_all();
  } else if (paths.attached && !is_whole) {
    paths.end();
  }
  if (is_whole) dependence_.cut();
}

// So that `table[z]` reaches the handler, rather than reading `z`.
void Tracked::mark_if_index() {
  const at::ScalarType dtype = data_type_.toScalarType();
  const bool is_index = dtype == at::kLong || dtype == at::kInt;
  if (dim() == 0 && is_index) key_set_ = key_set_ | kUnreadIndexKey;
}

void Tracked::release_resources() {
  Wrapper::release_resources();
  aliases_.reset();
  selection_.reset();
  form.reset();
  centring.reset();
  origin.reset();
  plates_ = {};
  dependence_ = {};
}

at::Tensor Tracked::rewrap(at::Tensor other) const {
  const TensorLock lock(
      at::Tensor(c10::intrusive_ptr<Tracked>::reclaim_copy(const_cast<Tracked*>(this))));
  const bool is_alias = share_memory(other, inner_unchecked());
  Dependence dependence = this->dependence();
  if (!other.requires_grad()) dependence.paths().detach_all();
  at::Tensor result = make_tracked(std::move(other), plates_, std::move(dependence));
  if (is_alias) of(result)->join(*this);
  return result;
}

void Tracked::complain(const std::string& message, bool is_advice) {
  TORCH_CHECK(is_advice || dependence_.has_owner(), message);
  if (!dependence_.has_owner()) return dependence_.doubt(make_source(message));
  static_cast<SourceOwner&>(*newest_source(dependence_.sources()).owner)
      .complain(message, is_advice);
}

void Tracked::become(at::Tensor physical, PlateSet plates) {
  plates_ = std::move(plates);
  form.reset();
  centring.reset();
  const Appearance appearance = one_sample(physical, plates_.size());
  reset(std::move(physical), appearance);
  mark_if_index();
  if (dependence_.paths().attached || dependence_.varies()) settle_paths();
}

bool is_tracked(const at::Tensor& t) { return Tracked::of(t) != nullptr; }

at::Tensor make_tracked(at::Tensor physical, const PlateSet& plates, Dependence dependence) {
  return Wrapper::make<Tracked>(std::move(physical), plates, std::move(dependence));
}

at::Tensor for_the_record(at::Tensor physical, const PlateSet& plates) {
  return at::Tensor(c10::make_intrusive<Tracked>(std::move(physical), plates, Dependence()));
}

const std::shared_ptr<const void>& origin_of(const at::Tensor& t) {
  static const std::shared_ptr<const void> none;
  return is_tracked(t) ? Tracked::of(t)->origin : none;
}

void set_origin(const at::Tensor& t, std::shared_ptr<const void> origin) {
  Tracked::of(t)->origin = std::move(origin);
}

int64_t write_count(const at::Tensor& t) {
  // Asking a deferred selection would make its copy.
  if (is_tracked(t) && Tracked::of(t)->selection() != nullptr) return 0;
  return physical_of(t).is_inference() ? 0 : physical_of(t)._version();
}

bool has_aliases(const at::Tensor& t) {
  return is_tracked(t) ? Tracked::of(t)->has_aliases() : t.is_view();
}

void reassign(const at::Tensor& target, at::Tensor physical, const PlateSet& plates) {
  Tracked::of(target)->become(std::move(physical), plates);
  Tracked::of(target)->forget_plain_base();
}

const Dependence& dependence_of(const at::Tensor& tensor) {
  static const Dependence none;
  const Tracked* tracked = Tracked::of(tensor);
  return tracked != nullptr ? tracked->dependence() : none;
}

void check_readable(const at::Tensor& tensor, std::string_view operation) {
  TORCH_CHECK(tensor.defined(), operation, ": the tensor is undefined");
  const Wrapper* wrapper = Wrapper::of(tensor);
  TORCH_CHECK(wrapper == nullptr || !wrapper->hides(tracked_type()), operation, ": a ",
              wrapper->type().name(), " wrapper hides this tensor's plates and tags; take it off, ",
              "or put it on before the plates and tags");
  const at::Tensor& physical = physical_of(tensor);
  TORCH_CHECK(
      !belongs_to_transform(physical) || Tracked::of(beneath_transforms(physical)) == nullptr,
      operation, ": a torch.func transform hides this tensor's plates and tags, which came ",
      "from outside it; pass in a plain tensor, and add them inside the function");
}

}  // namespace aleator::internal

const aleator::ext::PlateSet& aleator::ext::plates_of(const at::Tensor& t) {
  static const PlateSet none;
  const auto* tracked = internal::Tracked::of(t);
  return tracked != nullptr ? tracked->plates() : none;
}

const at::Tensor& aleator::ext::physical_of(const at::Tensor& t) {
  const auto* tracked = internal::Tracked::of(t);
  return tracked != nullptr ? tracked->inner() : t;
}
