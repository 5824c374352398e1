// Note [Checkpoints]
// An activation checkpoint runs part of the model again during the backward pass, and with it the
// calls of `sample` and `add_cost` there. Those must add nothing to the graph, and give what they
// gave before. A checkpoint first restores torch's default generator, so its state tells which call
// is being repeated.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <map>
#include <mutex>

namespace aleator::internal {

// Whether the code that is running may be run again so.
bool may_be_recomputed();

// Keeps what the library saves for backward out of the checkpoint, which then need not recompute
// it.
class [[nodiscard]] OutsideCheckpoint {
 public:
  OutsideCheckpoint();
  ~OutsideCheckpoint();
  OutsideCheckpoint(const OutsideCheckpoint&) = delete;
  OutsideCheckpoint& operator=(const OutsideCheckpoint&) = delete;

 private:
  bool was_outside_;
};

class Recomputation {
 public:
  Recomputation();

  // Whether a backward pass is running, other than one inside which the graph was made.
  bool in_backward() const;
  // Whether a call of the graph made now would be a repeat.
  bool is_under_way() const { return expected_ && in_backward(); }
  // Whether a custom Function's forward pass is running, likewise.
  bool in_function() const;
  void expect() { expected_ = true; }

  // Take the key before the draw, and remember the value under it afterwards.
  using Key = std::pair<std::string, size_t>;
  static Key key_of(const std::string& name);
  void remember(const Key& key, const at::Tensor& value);
  // Also moves the default generators on, as the draw did.
  at::Tensor recall(const std::string& name);

 private:
  struct Drawn {
    at::Tensor value;
    std::vector<std::pair<at::Generator, at::Tensor>> states;
    bool ambiguous = false;
  };

  int home_task_;
  bool made_in_function_;
  std::atomic<bool> expected_ = false;
  // A device's backward pass has a thread of its own.
  std::mutex mutex_;
  std::map<Key, Drawn> drawn_;
};

}  // namespace aleator::internal
