// Note [Checkpoints]
// An activation checkpoint runs part of the model again during the backward pass, and with it the
// calls of `sample` and `add_cost` there. Those must add nothing to the graph, and give what they
// gave before. A checkpoint first restores torch's default generator, so its state tells which draw
// is being repeated.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <atomic>
#include <map>
#include <mutex>

namespace aleator::internal {

// Whether the code that is running may be run again so.
bool may_be_recomputed();

// Keeps what the library saves for backward out of the checkpoint, which then need not recompute
// it. If `applies` is false, it changes nothing.
class [[nodiscard]] OutsideCheckpoint {
 public:
  explicit OutsideCheckpoint(bool applies = true);
  ~OutsideCheckpoint();
  OutsideCheckpoint(const OutsideCheckpoint&) = delete;
  OutsideCheckpoint& operator=(const OutsideCheckpoint&) = delete;

 private:
  std::optional<bool> was_outside_;
};

// The results of one graph's calls inside checkpoints.
class Checkpoints {
 public:
  Checkpoints();

  // Whether a backward pass is running, other than one inside which the graph was made.
  bool in_backward() const;
  // Whether a call of the graph made now would be a repeat.
  bool is_repeating() const { return expected_ && in_backward(); }
  // Whether a custom Function's forward pass is running, other than one that made the graph.
  bool in_function() const;
  // Returns `may_be_recomputed`, and from then on takes calls in a backward pass for repeats.
  bool expect_repeat();

  // The first time, these keep a copy of what `compute` returns, and a repeat gets a copy of that.
  // The repeat of a draw also moves the default generators on, as the draw did.
  at::Tensor draw_once(const std::string& name, c10::function_ref<at::Tensor()> compute);
  at::Tensor merge_once(const at::Tensor& state, c10::function_ref<at::Tensor()> compute);
  // Drops all that was kept.
  void forget();

 private:
  // A draw's name and the hash of the generator's state; or for a merge, no name and a plate's id.
  using Key = std::pair<std::optional<std::string>, uint64_t>;
  struct Kept {
    at::Tensor value;
    at::Tensor argument;
    std::vector<std::pair<at::Generator, at::Tensor>> states;
  };

  static Key key_of(const std::string& name);
  std::vector<Kept> find(const Key& key);
  void keep(const Key& key, Kept kept);

  int home_task_;
  bool made_in_function_;
  std::atomic<bool> expected_ = false;
  // A device's backward pass has a thread of its own.
  std::mutex mutex_;
  bool keeps_ = true;
  std::map<Key, std::vector<Kept>> kept_;
};

}  // namespace aleator::internal
