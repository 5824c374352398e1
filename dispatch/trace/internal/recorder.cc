#include "aleator/dispatch/trace/internal/recorder.h"

#include <fnmatch.h>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/trace/module_names.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {
namespace {

// One description after another: a tensor's name, its wrapper's, and those of the wrappers inside.
struct Nested final : Description {
  std::vector<Property> properties() const override {
    std::vector<Property> all = outer->properties();
    std::ranges::move(inner->properties(), std::back_inserter(all));
    return all;
  }
  c10::intrusive_ptr<Description> outer;
  c10::intrusive_ptr<Description> inner;
};

c10::intrusive_ptr<Description> nested(c10::intrusive_ptr<Description> outer,
                                       c10::intrusive_ptr<Description> inner) {
  if (!outer || !inner) return outer ? std::move(outer) : std::move(inner);
  auto both = c10::make_intrusive<Nested>();
  both->outer = std::move(outer);
  both->inner = std::move(inner);
  return both;
}

c10::intrusive_ptr<Description> description_of(const at::Tensor& tensor) {
  const Wrapper* wrapper = Wrapper::of(tensor);
  c10::intrusive_ptr<Description> name = TensorNames::describe(tensor);
  if (wrapper == nullptr) return name;
  return nested(std::move(name), nested(wrapper->describe(), description_of(wrapper->inner())));
}

// Undefined if its memory was freed. An expanded tensor stays as small as it is.
at::Tensor kept_copy(const at::Tensor& tensor) {
  if (const Wrapper* wrapper = Wrapper::of(tensor)) return kept_copy(wrapper->values());
  if (!is_ordinary(tensor)) return tensor.detach().clone();
  return has_its_memory(tensor) ? without_repeats(tensor.detach()).clone().expand(tensor.sizes())
                                : at::Tensor();
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace

Recorder::Recorder(TraceOptions options) : options_(std::move(options)) {
  TORCH_CHECK(options_.capacity.value_or(1) > 0, "Trace: capacity must be at least 1, but is ",
              *options_.capacity, "; leave it out to keep every call");
}

int32_t Recorder::enrol() {
  // A std::thread::id is used again once its thread has ended.
  static std::atomic<uint64_t> threads_seen = 0;
  thread_local const uint64_t own = threads_seen++;
  const std::lock_guard lock(mutex_);
  const auto place = std::ranges::find(threads_, own) - threads_.begin();
  if (place == std::ssize(threads_)) threads_.push_back(own);
  return static_cast<int32_t>(place);
}

c10::intrusive_ptr<Signature> Recorder::note(TracedCall& call, const Labelled& values,
                                             Tensors& tensors) {
  c10::intrusive_ptr<Signature> signature = signatures_.find(values, tensors);
  for (const at::Tensor* tensor : tensors) {
    const int64_t id = ids_.at(tensor->unsafeGetTensorImpl(), next_id_);
    if (id == next_id_) ++next_id_;
    const int64_t* writer = writers_.empty() ? nullptr : writers_.find(memory_of(*tensor));
    call.entries_.push_back({id, writer != nullptr ? *writer : -1, description_of(*tensor)});
  }
  return signature;
}

void Recorder::keep_copies(TracedCall& call, const Tensors& tensors) const {
  if (!options_.keep_tensors) return;
  const ModesVisible no_modes(nullptr);
  if (!call.kept_) call.kept_ = std::make_shared<std::vector<at::Tensor>>();
  for (const at::Tensor* tensor : tensors) call.kept_->push_back(kept_copy(*tensor));
}

bool Recorder::wants(const TracedCall& call) const {
  const std::string& name = call.arguments_->name;
  return (options_.only.empty() || matches_any(options_.only, name)) &&
         !matches_any(options_.skip, name) && (!options_.filter || options_.filter(call));
}

void Recorder::open(TracedCall& call, const Labelled& arguments,
                    c10::intrusive_ptr<ScopeNode> scope) {
  // Reading a wrapper can run code of its own, which must not find the lock held.
  for (const c10::IValue& value : arguments.values) {
    if (value.isTensor() && Wrapper::of(value.toTensor()) != nullptr) innermost(value.toTensor());
    if (value.isList()) for_each_tensor(value, [](const at::Tensor& tensor) { innermost(tensor); });
  }
  Tensors tensors;
  {
    const std::lock_guard lock(mutex_);
    call.arguments_ = note(call, arguments, tensors);
  }
  keep_copies(call, tensors);
  call.name = call.arguments_->name;
  call.overload = call.arguments_->overload;
  call.scope_ = std::move(scope);
  call.start = Clock::now() - start_;
}

void Recorder::close(TracedCall&& call, const Labelled& results, const Call* made,
                     TracedCall* copy) {
  call.duration = Clock::now() - start_ - call.start;
  const std::vector<at::Tensor> targets =
      made != nullptr && call.arguments_->may_write ? targets_of(*made) : std::vector<at::Tensor>();
  Tensors tensors;
  std::shared_ptr<std::vector<at::Tensor>> freed_unlocked;
  std::unique_lock lock(mutex_);
  call.results_ = note(call, results, tensors);
  call.index = next_index_++;
  for (const at::Tensor& target : targets) {
    if (c10::StorageImpl* memory = memory_of(target)) writers_.at(memory, 0) = call.index;
  }
  const bool unlocks = options_.keep_tensors || options_.filter;
  if (unlocks) lock.unlock();
  keep_copies(call, tensors);
  if (copy != nullptr) *copy = call;
  if (!wants(call)) return;
  if (unlocks) lock.lock();
  if (stopped()) return;
  // Another thread may have got ahead meanwhile.
  auto place = calls_.end();
  while (unlocks && place != calls_.begin() && std::prev(place)->index > call.index) --place;
  calls_.insert(place, std::move(call));
  if (options_.capacity && std::ssize(calls_) > *options_.capacity) {
    freed_unlocked = std::move(calls_.front().kept_);
    calls_.pop_front();
    ++dropped_;
  }
}

}  // namespace aleator::internal
