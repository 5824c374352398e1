#include "aleator/dispatch/trace/trace.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/trace/forward_notes.h"
#include "aleator/dispatch/trace/internal/memory_meter.h"
#include "aleator/dispatch/trace/internal/recorder.h"
#include "aleator/dispatch/trace/internal/views.h"
#include "aleator/dispatch/trace/modes/flop_counter.h"
#include "aleator/dispatch/trace/module_names.h"

namespace aleator {
namespace internal {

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
  TracedCall new_call();
  Values record(const Call& call, bool backward, std::shared_ptr<TracedCall>& copy);
  static Values run_counted(const Call& call, TracedCall& traced);

  std::shared_ptr<Recorder> recorder_;
  int32_t thread_;
  // A trace can start inside a backward pass, as in a hook.
  int first_graph_task_;
  int open_functions_ = 0;
  // Whether this thread was in the trace already.
  bool repeated_ = false;
  std::optional<TracedCall> function_;
  // What the autograd nodes of that function will know it by.
  std::shared_ptr<TracedCall> function_copy_;
  ForwardNotes<TracedCall> notes_;
  MemoryMeter memory_;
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

TracedCall ThreadRecorder::new_call() {
  TracedCall traced;
  traced.thread = thread_;
  if (recorder_->options().lines) traced.line = SourceLine::here();
  // What was in use since the last call belongs to no operator, but to any function around them.
  const int64_t peak = memory_.take_peak();
  if (function_) function_->peak_bytes = std::max(function_->peak_bytes, peak);
  return traced;
}

Values ThreadRecorder::run_counted(const Call& call, TracedCall& traced) {
  FlopCounter counter;
  Values results = counter.handle(call);
  traced.flops += counter.flops;
  traced.bytes += counter.bytes;
  return results;
}

Values ThreadRecorder::record(const Call& call, bool backward, std::shared_ptr<TracedCall>& copy) {
  const c10::FunctionSchema& schema = call.schema();
  TracedCall traced = new_call();
  traced.in_backward = backward;
  if (backward) traced.forward = notes_.find();
  traced.module = traced.forward ? traced.forward->module : module_of(call.arguments());
  recorder_->open(traced,
                  {call.name(), schema.overload_name(), call.arguments(), schema.arguments()},
                  backward ? backward_scope() : innermost_named_scope());
  const uint64_t first_node = next_node_number();
  Values results;
  try {
    results = run_counted(call, traced);
  } catch (...) {
    traced.failed = true;
    recorder_->close(std::move(traced), {}, nullptr, nullptr);
    throw;
  }
  traced.peak_bytes = memory_.take_peak();
  if (function_) function_->peak_bytes = std::max(function_->peak_bytes, traced.peak_bytes);
  if (recorder_->options().backward && next_node_number() != first_node)
    copy = std::make_shared<TracedCall>();
  recorder_->close(std::move(traced), {call.name(), {}, results, schema.returns()}, &call,
                   copy.get());
  return results;
}

Values ThreadRecorder::handle(const Call& call) {
  if (!records()) return call.run();
  const bool backward = in_backward();
  const bool is_own = backward ? recorder_->options().backward : open_functions_ == 0;
  std::shared_ptr<TracedCall> copy = is_own ? nullptr : function_copy_;
  const auto run = [&] {
    if (is_own) return record(call, backward, copy);
    return function_ ? run_counted(call, *function_) : call.run();
  };
  if (!recorder_->options().backward) return run();
  return notes_.leave(run, [&](const Values& /*results*/) { return copy; });
}

void ThreadRecorder::begin(const FunctionCall& function) {
  if (open_functions_ == 0 && records() && !in_backward()) {
    TracedCall traced = new_call();
    traced.module = module_of(function.arguments);
    traced.kind = function.style != nullptr ? function.style->kind : CallKind::kFunction;
    recorder_->open(
        traced,
        {function.name, {}, function.arguments, {}, function.argument_names, function.style},
        innermost_named_scope());
    function_ = std::move(traced);
    if (recorder_->options().backward) function_copy_ = std::make_shared<TracedCall>();
  }
  ++open_functions_;
}

void ThreadRecorder::end(c10::ArrayRef<c10::IValue> results, bool failed) {
  if (--open_functions_ > 0 || !function_) return;
  TracedCall traced = *std::exchange(function_, std::nullopt);
  traced.failed = failed;
  traced.peak_bytes = std::max(traced.peak_bytes, memory_.take_peak());
  recorder_->close(std::move(traced), {.values = results}, nullptr,
                   std::exchange(function_copy_, {}).get());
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
std::string Trace::table() const { return recorder_->view(internal::cost_tables); }
std::string Trace::chrome_json() const { return recorder_->view(internal::chrome_json); }
std::string Trace::dot() const { return recorder_->view(internal::calls_dot); }

}  // namespace aleator
