// Note [Noise that meets a plate]
// In `loc + scale * randn(shape)`, the noise is made before it is known to need the plates of
// `loc`, and by then other values have been computed from it. So noise stays an ordinary tensor,
// and the tape records the calls that derive values from it. When one of those meets a plate that
// its noise lacks, the noise is drawn again along that plate. The values made from it are then
// *stale*: wherever one is used, it is replaced by a replay of its calls.
//
// Noise is *fixed* once something has used it that cannot be replayed, such as a draw or `item()`.
// It is then an ordinary value, which all indices of a later plate share. So do the samples of any
// draw that was made after it, since the run had not yet split into them.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <deque>

#include "aleator/dispatch/call.h"
#include "aleator/stochastic/internal/record/context.h"
#include "aleator/stochastic/internal/scope/labels.h"

namespace aleator::internal {

class NoiseTape {
 public:
  explicit NoiseTape(std::shared_ptr<DrawOwner> owner) : owner_(std::move(owner)) {}

  // The call's arguments, once the noise in them has met the call's plates.
  Values meet(const Call& call);
  // Records the call if it makes or uses noise. `compute` runs it on what `meet` returned.
  Values run(const Call& call, c10::function_ref<Values()> compute, bool makes_noise);
  // Has the noise in the tensor meet these plates. With `if_possible`, a failure goes unreported.
  void widen(const at::Tensor& t, const PlateSet& plates, std::string_view operation,
             bool if_possible = false);
  // Fixes its noise along the plates that it has met.
  void freeze(const at::Tensor& t);
  // The same, for a tensor that is about to be used as it is, out of the tape's sight.
  void fix(const at::Tensor& t);
  // From now on, `value` is used in place of `t`.
  void replace(const at::Tensor& t, const at::Tensor& value);
  // A parameter or a module's buffer is one tensor, however it was or will be filled.
  void mark_as_state(const at::Tensor& t);
  bool is_state(const at::Tensor& t);
  // Whether any noise since the last such call has not been drawn along the plate, or a relative.
  bool has_new_noise_without(const Plate& plate);
  // Brings the stale tensors that still live up to date, and returns those that it cannot.
  std::vector<at::Tensor> finish();

 private:
  using Id = int64_t;
  struct Kept {
    at::Tensor tensor;
    int64_t version;
  };
  // A result of a node.
  struct Place {
    Id node = -1;
    size_t result = 0;
    int64_t version = 0;
  };
  struct Node {
    // None if it cannot be replayed.
    std::optional<c10::OperatorHandle> op;
    // Each tensor among the arguments is a blank, to be filled from `inputs`.
    Values arguments;
    std::vector<std::variant<Place, Kept>> inputs;
    std::vector<Id> users;
    bool makes_noise = false;
    bool fixed = false;
    bool stale = false;
    bool grad_mode = false;
    c10::DispatchKeySet excluded_keys;
    // By `next_id`.
    uint64_t time = 0;
    // The plates that its noise is known to have met, unless that is fixed; and for noise itself,
    // those that it is drawn along.
    PlateSet met;
    PlateSet along;
    // Of its first result, with any draw that the scope added.
    SourceSet sources;
    // The results, if they have been replayed; for noise that is not stale, a copy of the first
    // ones.
    std::vector<Kept> results;
  };

  // What is known of a plain tensor's storage, for aliases such as `t.data` that no operator made.
  struct Memory {
    Id node = -1;
    int64_t writes = 0;
    bool is_state = false;
  };

  // Unlike torch's own version, this counts the writes through such aliases.
  int64_t version_of(const at::Tensor& t);
  Kept keep(const at::Tensor& t) { return {t, version_of(t)}; }
  bool is_intact(const Kept& kept) { return version_of(kept.tensor) == kept.version; }
  Memory* known_memory(const at::Tensor& t);
  // Null for a tensor that is not from noise.
  const Place* place_of(const at::Tensor& t);
  void name(const at::Tensor& t, Id node, size_t result);
  // Sorted. The search does not go past a node that `wanted` refuses.
  std::vector<Id> ancestors(Id node, c10::function_ref<bool(const Node&)> wanted) const;
  void fix(Id node);
  // Its result was used in a way that a replay would miss.
  void forbid_replay(Id node);
  void widen(Id node, const PlateSet& plates, std::string_view operation, bool if_possible);
  // Undefined if it cannot be replayed.
  at::Tensor replay(const Place& place);
  bool replay_one(Node& node);
  at::Tensor refreshed(const at::Tensor& t, bool is_target, std::string_view operation);
  void complain(std::string_view operation, std::string_view problem);

  std::shared_ptr<DrawOwner> owner_;
  Labels<Place> places_;
  WeakMap<c10::StorageImpl, Memory> memories_;
  std::deque<Node> nodes_;
  size_t nodes_looked_at_ = 0;
};

}  // namespace aleator::internal
