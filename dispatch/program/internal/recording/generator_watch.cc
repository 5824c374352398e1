#include "aleator/dispatch/program/internal/recording/generator_watch.h"

#include <ATen/CPUGeneratorImpl.h>

#include "aleator/dispatch/files/internal/archive.h"

namespace aleator::internal {
namespace {

at::Generator copy_of(at::Generator generator) {
  const std::lock_guard lock(generator.mutex());
  return generator.clone();
}

// The engine makes its numbers in blocks, each from the one before, and counts those left in one.
bool leads_to(at::mt19937 engine, const at::mt19937_data_pod& end) {
  constexpr int kMostBlocks = 1 << 16;
  at::mt19937_data_pod now = engine.data();
  if (now.seed_ != end.seed_) return false;
  if (now.state_ == end.state_) return now.left_ >= end.left_;
  // Seeding leaves the engine before its first block.
  if (end.next_ == 0) return false;
  for (int block = 0; block < kMostBlocks && now.state_ != end.state_; ++block) {
    now.left_ = 1;
    engine.set_data(now);
    engine();
    now = engine.data();
  }
  return now.state_ == end.state_;
}

}  // namespace

GeneratorWatch::GeneratorWatch(at::Generator generator)
    : generator_(std::move(generator)), last_(copy_of(generator_)) {}

void GeneratorWatch::update() { last_ = copy_of(generator_); }

bool GeneratorWatch::was_set() const {
  const at::Generator now = copy_of(generator_);
  if (!now.device().is_cpu()) return bytes_of(now.get_state()) != bytes_of(last_.get_state());
  return !leads_to(last_.get<at::CPUGeneratorImpl>()->engine(),
                   now.get<at::CPUGeneratorImpl>()->engine().data());
}

}  // namespace aleator::internal
