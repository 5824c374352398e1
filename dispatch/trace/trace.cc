#include "aleator/dispatch/trace/trace.h"

#include <c10/core/StorageImpl.h>
#include <fnmatch.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <atomic>
#include <memory_resource>
#include <mutex>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/trace/internal/signature.h"
#include "aleator/dispatch/trace/internal/views.h"
#include "aleator/dispatch/trace/internal/weak_map.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator {
namespace internal {
namespace {

// The description of a wrapper, followed by those of the wrappers inside it.
struct Nested final : Description {
  std::vector<Property> properties() const override {
    std::vector<Property> all = outer->properties();
    std::ranges::move(inner->properties(), std::back_inserter(all));
    return all;
  }
  c10::intrusive_ptr<Description> outer;
  c10::intrusive_ptr<Description> inner;
};

c10::intrusive_ptr<Description> description_of(const at::Tensor& tensor) {
  const Wrapper* wrapper = Wrapper::of(tensor);
  if (wrapper == nullptr) return {};
  c10::intrusive_ptr<Description> outer = wrapper->describe();
  c10::intrusive_ptr<Description> inner = description_of(wrapper->inner());
  if (!outer || !inner) return outer ? std::move(outer) : std::move(inner);
  auto both = c10::make_intrusive<Nested>();
  both->outer = std::move(outer);
  both->inner = std::move(inner);
  return both;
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

// The record that a trace's threads share.
class Recorder {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Recorder(Trace::Options options);

  const Trace::Options& options() const { return options_; }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }
  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  // The calling thread's number.
  int32_t enrol();

  // Notes the arguments, before the call can change them, and starts the clock.
  void open(TracedCall& call, const Labelled& arguments, c10::intrusive_ptr<ScopeNode> scope);
  // `made` is null unless it was an operator that returned.
  void close(TracedCall&& call, const Labelled& results, const Call* made);

  const TracedCalls& calls() const { return calls_; }
  const int64_t& dropped() const { return dropped_; }
  // What `show` makes of the calls, while no thread adds to them.
  auto view(const auto& show) const {
    const std::lock_guard lock(mutex_);
    return show(calls_);
  }

 private:
  using Tensors = c10::SmallVector<const at::Tensor*, 8>;

  c10::intrusive_ptr<Signature> note(TracedCall& call, const Labelled& values, Tensors& tensors);
  void keep_copies(TracedCall& call, const Tensors& tensors) const;
  bool wants(const TracedCall& call) const;

  const Trace::Options options_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<bool> stopped_ = false;

  // No tensor is freed and no user code runs under this lock: either may wait for Python's lock.
  mutable std::mutex mutex_;
  // Small blocks that outlive the temporaries around them would slow every later malloc.
  std::pmr::unsynchronized_pool_resource pool_{{.max_blocks_per_chunk = 1024}};
  TracedCalls calls_{&pool_};
  int64_t dropped_ = 0;
  int64_t next_index_ = 0;
  int64_t next_id_ = 0;
  Signatures signatures_;
  WeakMap<c10::TensorImpl, int64_t> ids_;
  WeakMap<c10::StorageImpl, int64_t> writers_;
  std::vector<uint64_t> threads_;
};

Recorder::Recorder(Trace::Options options) : options_(std::move(options)) {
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

void Recorder::close(TracedCall&& call, const Labelled& results, const Call* made) {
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

// The mode that takes down one thread's calls.
class ThreadRecorder final : public FunctionObserver {
 public:
  explicit ThreadRecorder(std::shared_ptr<Recorder> recorder);

  Values handle(const Call& call) override;
  void begin(const FunctionCall& function) override;
  void end(c10::ArrayRef<c10::IValue> results, bool failed) override;

 private:
  bool records() const { return !repeated_ && !recorder_->stopped(); }
  bool in_backward() const {
    return torch::autograd::get_current_graph_task_id() != first_graph_task_;
  }
  c10::intrusive_ptr<ScopeNode> backward_scope();

  std::shared_ptr<Recorder> recorder_;
  int32_t thread_;
  // A trace can start inside a backward pass, as in a hook.
  int first_graph_task_;
  int open_functions_ = 0;
  // Whether this thread was in the trace already.
  bool repeated_ = false;
  std::optional<TracedCall> function_;
  std::pair<const void*, uint64_t> node_{};
  c10::intrusive_ptr<ScopeNode> node_scope_;
  ModeScope scope_{*this};
};

ThreadRecorder::ThreadRecorder(std::shared_ptr<Recorder> recorder)
    : recorder_(std::move(recorder)),
      thread_(recorder_->enrol()),
      first_graph_task_(torch::autograd::get_current_graph_task_id()) {
  ModesVisible::for_each([&](Mode& mode) {
    const auto* other = &mode == this ? nullptr : dynamic_cast<ThreadRecorder*>(&mode);
    repeated_ |= other != nullptr && other->recorder_ == recorder_;
  });
}

c10::intrusive_ptr<ScopeNode> ThreadRecorder::backward_scope() {
  const auto node = torch::autograd::get_current_node();
  if (!node) return innermost_named_scope();
  const decltype(node_) identity(node.get(), node->sequence_nr());
  if (identity != std::exchange(node_, identity) || node_scope_->outer != innermost_named_scope()) {
    node_scope_ = c10::make_intrusive<ScopeNode>(node->name(), innermost_named_scope());
  }
  return node_scope_;
}

Values ThreadRecorder::handle(const Call& call) {
  const bool backward = in_backward();
  if (!records() || (backward ? !recorder_->options().backward : open_functions_ > 0)) {
    return call.run();
  }
  const c10::FunctionSchema& schema = call.schema();
  TracedCall traced;
  traced.thread = thread_;
  traced.in_backward = backward;
  recorder_->open(traced,
                  {call.name(), schema.overload_name(), call.arguments(), schema.arguments()},
                  backward ? backward_scope() : innermost_named_scope());
  Values results;
  try {
    results = call.run();
  } catch (...) {
    traced.failed = true;
    recorder_->close(std::move(traced), {}, nullptr);
    throw;
  }
  recorder_->close(std::move(traced), {call.name(), {}, results, schema.returns()}, &call);
  return results;
}

void ThreadRecorder::begin(const FunctionCall& function) {
  if (open_functions_ == 0 && records() && !in_backward()) {
    TracedCall traced;
    traced.thread = thread_;
    traced.kind = function.style != nullptr ? function.style->kind : CallKind::kFunction;
    recorder_->open(
        traced,
        {function.name, {}, function.arguments, {}, function.argument_names, function.style},
        innermost_named_scope());
    function_ = std::move(traced);
  }
  ++open_functions_;
}

void ThreadRecorder::end(c10::ArrayRef<c10::IValue> results, bool failed) {
  if (--open_functions_ > 0 || !function_) return;
  TracedCall traced = *std::exchange(function_, std::nullopt);
  traced.failed = failed;
  recorder_->close(std::move(traced), {.values = results}, nullptr);
}

}  // namespace internal

Trace::Trace(Options options, internal::Unjoined /*unjoined*/)
    : recorder_(std::make_shared<internal::Recorder>(std::move(options))),
      calls(recorder_->calls()),
      dropped(recorder_->dropped()) {}

Trace::Trace(Options options) : Trace(std::move(options), internal::Unjoined()) {
  thread_ = std::make_unique<internal::ThreadRecorder>(recorder_);
}

Trace::~Trace() { stop(); }

Trace::Join::Join(const Trace& trace)
    : thread_(std::make_unique<internal::ThreadRecorder>(trace.recorder_)) {}

Trace::Join::~Join() = default;

void Trace::stop() { recorder_->stop(); }

TracedCalls Trace::snapshot() const {
  return recorder_->view([](const TracedCalls& all) { return all; });
}

std::string Trace::listing() const { return recorder_->view(internal::listing); }
std::string Trace::table() const { return recorder_->view(internal::operator_table); }
std::string Trace::chrome_json() const { return recorder_->view(internal::chrome_json); }
std::string Trace::dot() const { return recorder_->view(internal::calls_dot); }

}  // namespace aleator
