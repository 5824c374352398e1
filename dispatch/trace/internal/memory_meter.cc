// torch's profiler could report allocations too, but it has room for one listener, and it warns of
// each block from before it began. So this stands in front of the allocator instead.
#include "aleator/dispatch/trace/internal/memory_meter.h"

#include <absl/container/flat_hash_map.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/SmallVector.h>

#include <atomic>
#include <mutex>

namespace aleator::internal {

struct MemoryMeter::Reading {
  std::atomic<int64_t> in_use = 0;
  // Only the meter's own thread raises it.
  int64_t peak = 0;
};

namespace {

using Readings = c10::SmallVector<std::shared_ptr<MemoryMeter::Reading>, 1>;

// A pointer, since blocks may be allocated while a thread's objects are being destroyed.
constinit thread_local Readings* open_readings = nullptr;

class MeteredAllocator final : public c10::Allocator {
 public:
  // It stays in place for good, since storages keep a pointer to their allocator.
  static MeteredAllocator& installed() {
    static auto* const allocator = new MeteredAllocator();
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr block = base_->allocate(bytes);
    if (open_readings == nullptr || !block ||
        !block.compare_exchange_deleter(base_->raw_deleter(), &free_block))
      return block;
    const auto size = static_cast<int64_t>(bytes);
    for (const auto& reading : *open_readings)
      reading->peak = std::max(reading->peak, reading->in_use += size);
    const std::lock_guard lock(mutex_);
    blocks_.insert_or_assign(block.get_context(), std::pair(size, *open_readings));
    return block;
  }

  c10::DeleterFnPtr raw_deleter() const override { return &free_block; }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    base_->copy_data(to, from, bytes);
  }

 private:
  // An allocator whose blocks need a context to be freed is left alone, and nothing is counted.
  MeteredAllocator() : base_(c10::GetCPUAllocator()) {
    if (base_->raw_deleter() != nullptr) c10::SetCPUAllocator(this);
  }

  static void free_block(void* block) {
    MeteredAllocator& self = installed();
    {
      const std::lock_guard lock(self.mutex_);
      if (const auto found = self.blocks_.find(block); found != self.blocks_.end()) {
        for (const auto& reading : found->second.second) reading->in_use -= found->second.first;
        self.blocks_.erase(found);
      }
    }
    self.base_->raw_deleter()(block);
  }

  c10::Allocator* base_;
  std::mutex mutex_;
  absl::flat_hash_map<void*, std::pair<int64_t, Readings>> blocks_;
};

}  // namespace

MemoryMeter::MemoryMeter() : reading_(std::make_shared<Reading>()) {
  MeteredAllocator::installed();
  if (open_readings == nullptr) open_readings = new Readings();
  open_readings->push_back(reading_);
}

MemoryMeter::~MemoryMeter() {
  if (open_readings == nullptr) return;
  open_readings->erase(std::remove(open_readings->begin(), open_readings->end(), reading_),
                       open_readings->end());
  if (open_readings->empty()) delete std::exchange(open_readings, nullptr);
}

int64_t MemoryMeter::take_peak() const { return std::exchange(reading_->peak, reading_->in_use); }

}  // namespace aleator::internal
