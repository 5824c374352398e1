#include "aleator/dispatch/trace/trace.h"

#include "aleator/dispatch/trace/internal/recorder.h"

namespace aleator {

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

TracedCalls Trace::snapshot() const { return recorder_->snapshot(); }

std::string Trace::listing() const { return recorder_->view(internal::listing); }
std::string Trace::table() const { return recorder_->view(internal::operator_table); }
std::string Trace::chrome_json() const { return recorder_->view(internal::chrome_json); }
std::string Trace::dot() const { return recorder_->view(internal::calls_dot); }

}  // namespace aleator
