// The mode behind `GraphScope`.
//
// Note [Compound samplers]
// Many of torch.distributions draw by arithmetic on noise, under no_grad, so no one operator has
// their density. When the first random operator of such a `sample` arrives, the mode runs that
// `sample` to its end by itself, and makes the result a draw. The original call then goes on, and
// is handed the same noise, which now depends on the draw. The original call thus returns the
// draw's value, with the draw's dependence.
#pragma once

#include <deque>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/internal/record/graph_state.h"
#include "aleator/stochastic/internal/scope/noise_tape.h"

namespace aleator::internal {

// The call of `sample` or `rsample` that is under way on this thread, in a language whose
// distributions we cannot otherwise see.
struct CompoundSampler {
  AnyDistribution distribution;
  // Makes the same call again. Empty for `rsample`.
  std::function<at::Tensor()> sample;
};
inline std::optional<CompoundSampler> (*find_compound_sampler)() = nullptr;

class SamplerMode final : public FunctionObserver, public SampleHandler, public Handler {
 public:
  explicit SamplerMode(std::shared_ptr<GraphState> graph);
  ~SamplerMode() override;
  SamplerMode(const SamplerMode&) = delete;
  SamplerMode& operator=(const SamplerMode&) = delete;

  Values handle(const Call& call) override;
  // Tells the graph what the scope knows of a site's tensors.
  at::Tensor handle(const Site& site) override;
  bool only_changes_sites() const override { return true; }
  void begin(const FunctionCall& function) override;
  void end(c10::ArrayRef<c10::IValue> results, bool failed) override;
  at::Tensor sample(const Distribution& distribution, at::IntArrayRef sample_shape,
                    const OptionalGenerator& generator, bool differentiable) override;

  // Tells this thread's scopes that the tensor is a module's parameter or buffer, and so no noise.
  static void mark_as_state(const at::Tensor& t);

 private:
  // What the scope knows of a tensor, beyond what autograd and dependence say.
  struct Note {
    // It varies smoothly with noise, which has met nothing that needs a gradient.
    bool noisy = false;
    // It was computed under no_grad from something that needs a gradient.
    bool cut_off = false;
    // It is part of a compound sampler's arithmetic, and has its draw already.
    bool scored = false;
    // It is uniform on [0, 1), as it was drawn, and nothing has used it.
    bool is_raw_uniform = false;
    // It is such noise that a Bernoulli draw now stands for, or was computed from that.
    bool is_spent = false;
    // If it is a sum, the nodes of its last few terms that have a gradient, and of those that were
    // detached.
    c10::SmallVector<NodePtr, 0> terms;
    c10::SmallVector<NodePtr, 0> detached;
    // When the newest draw behind any of those that were detached was made.
    uint64_t detached_time = 0;
    // For a view made under no_grad: the same view, with its gradient.
    at::Tensor with_gradient;

    bool wants_gradient() const { return cut_off || with_gradient.defined(); }
  };

  bool is_passive() const;
  void note_shared_noise();
  Note note_of(const at::Tensor& t);
  void set_note(const at::Tensor& t, Note note);
  // What holds of any of the tensors. `with_gradient` is one that has a gradient.
  Note joint_note(c10::ArrayRef<c10::IValue> values);
  bool deserves_draw(const std::vector<at::Tensor>& parameters);
  PlateSet plates_for(const std::vector<at::Tensor>& parameters, std::string_view name) const;
  // Fixes the noise in a distribution's parameters, and returns the plates to draw along.
  PlateSet prepare_draw(const std::vector<at::Tensor>& parameters, std::string_view name);

  Values run_sampler(const Call& call);
  Values run_as_noise(const Call& call);
  Values run_for_rsample(const Call& call, const Distribution& distribution);
  void widen_along_particles(const at::Tensor& t, std::string_view operation);
  Values run_as_draw(const Call& call);
  void start_compound(const CompoundSampler& sampler);
  Values continue_compound(const Call& call);
  at::Tensor add_draw(const Distribution& distribution, const at::Tensor& value,
                      c10::function_ref<at::Tensor()> log_prob, const Message* fault = nullptr);

  Values run_other(const Call& call);
  Values run_writing(const Call& call);
  Values as_pathwise_draw(const Call& call, const Values& results);
  void note_views(const Call& call, const Values& results);
  // Nullopt unless the call compares raw uniform noise with a probability that needs a gradient.
  std::optional<Values> run_as_coin(const Call& call);
  void note_uses(c10::ArrayRef<c10::IValue> arguments);
  Values with_noise_shown(const Call& call, Values arguments);
  void note_terms(const Call& call, const at::Tensor& result, Note& note);

  std::shared_ptr<GraphState> graph_;
  NoiseTape tape_;
  Labels<Note> notes_;
  // For each of Aleator's functions that is running, whether an argument was noisy.
  std::vector<bool> functions_;
  // The noise that a compound sampler has yet to be handed, by the name of its operator.
  std::deque<std::pair<std::string, at::Tensor>> compound_noise_;
  // Whether continuous noise has been read as a number, so that any number may be noise.
  bool has_read_noise_ = false;
  int home_task_;
  std::thread::id home_thread_ = std::this_thread::get_id();
  std::shared_ptr<HandlerNode> node_;
  ModeScope scope_;
};

}  // namespace aleator::internal
