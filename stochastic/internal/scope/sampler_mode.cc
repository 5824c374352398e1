#include "aleator/stochastic/internal/scope/sampler_mode.h"

#include <ATen/ExpandUtils.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/stochastic/distributions/bernoulli.h"
#include "aleator/stochastic/distributions/categorical.h"
#include "aleator/stochastic/distributions/internal/family.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/estimators/baselines.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/record/recorder.h"
#include "aleator/stochastic/internal/scope/densities.h"
#include "aleator/stochastic/internal/scope/own_generator.h"
#include "aleator/wrapper/tracked/interface/independent_noise.h"
#include "aleator/wrapper/tracked/interface/jumps.h"
#include "aleator/wrapper/tracked/reduce.h"

namespace aleator::internal {
namespace {

// Whether a scope is at work on this thread. Any scope outside it then keeps out.
thread_local bool at_work = false;

auto working() {
  at_work = true;
  return c10::make_scope_exit([] { at_work = false; });
}

// The score function, for a value that has been drawn already.
class AlreadyDrawn final : public Estimator {
 public:
  AlreadyDrawn(const Distribution& distribution, PlateSet plates, at::Tensor value,
               c10::function_ref<at::Tensor()> log_prob)
      : distribution_(&distribution),
        plates_(std::move(plates)),
        value_(std::move(value)),
        log_prob_(log_prob) {}

  std::string name() const override { return "ScoreFunction"; }
  Guarantee guarantee() const override { return Guarantee::kAnyCost; }
  Draw draw(const Site& site) const override {
    PlateSet known = plates_;
    known.add_newest(site.state().parameter_plates, "sample");
    is_unchanged_ = &site.distribution() == distribution_ &&
                    with_contexts(known).includes(without_lanes(site.plate_set()));
    check_unchanged(site.name());
    if (!site.differentiated()) return {.value = value_};
    const NoValidation own_draw;
    const Unrounded precise;
    Drawing& drawing = *site.state().drawing;
    drawing.value = value_;
    drawing.log_prob = log_prob_().sum();
    return {.value = value_,
            .log_prob = drawing.log_prob,
            .baseline = Baseline().prepare(site, std::nullopt)};
  }

  // Throws unless the site has reached `draw`, as the scope made it.
  void check_unchanged(const std::string& name) const {
    TORCH_CHECK(is_unchanged_, "sample '", name,
                "': torch has made this draw already, so a handler cannot change its value, "
                "distribution, estimator or plates; draw it with graph.sample");
  }

 private:
  const Distribution* distribution_;
  // Those along which it was drawn, beside its parameters'.
  PlateSet plates_;
  at::Tensor value_;
  c10::function_ref<at::Tensor()> log_prob_;
  mutable bool is_unchanged_ = false;
};

bool is_standard_uniform(const Call& call) {
  const std::string_view name = aten_name(call);
  if (name == "rand" || name == "rand_like") return true;
  return (name == "uniform_" || name == "uniform") &&
         argument_named(call, "from")->toDouble() == 0 &&
         argument_named(call, "to")->toDouble() == 1;
}

// Runs `draw` with noise that is independent along the plates.
template <class Draw>
auto along(const PlateSet& plates, Draw draw) {
  IndependentNoise noise(plates);
  std::optional<ModeScope> scope;
  if (!plates.empty()) scope.emplace(noise);
  const ByInversion common(has_lanes(plates));
  return draw();
}

// torch's samplers cannot invert their noise, so where ours make the same draw, it is made again.
at::Tensor shared_by_lanes(const Distribution& distribution, const at::Tensor& value,
                           const Call& call) {
  const c10::IValue* given = argument_named(call, "generator");
  const OptionalGenerator generator =
      given != nullptr ? given->toOptional<at::Generator>() : std::nullopt;
  const auto draw = [&](const Distribution& from) {
    const at::Tensor drawn = along(plates_of(value), [&] { return from.sample({}, generator); });
    const at::Tensor bare = make_tracked(physical_of(drawn), plates_of(drawn), {});
    return bare.reshape(value.sizes()).to(value.scalar_type());
  };
  if (c10::multiply_integers(distribution.batch_shape()) != value.numel()) return value;
  return aten_name(call) == "multinomial"
             ? draw(Categorical::from_probs(distribution.parameters()[0]))
             : draw(distribution);
}

}  // namespace

SamplerMode::SamplerMode(std::shared_ptr<GraphState> graph)
    : graph_(std::move(graph)),
      tape_(graph_->owner),
      home_task_(torch::autograd::get_current_graph_task_id()),
      node_(graph_->push({std::shared_ptr<void>(), this})),
      scope_(*this) {
  stack().push_back(this);
}

SamplerMode::~SamplerMode() {
  std::erase(stack(), this);
  if (node_) graph_->remove(*node_);
  if (at_work || graph_->owner->is_closed() || std::uncaught_exceptions() > 0) return;
  try {
    const auto busy = working();
    note_shared_noise();
    for (const at::Tensor& t : tape_.finish()) {
      graph_->stale_noise.emplace_back(
          c10::intrusive_ptr<c10::TensorImpl>::reclaim_copy(t.unsafeGetTensorImpl()));
    }
  } catch (const std::exception& error) {
    graph_->failure = error.what();
  }
}

void SamplerMode::mark_as_state(const at::Tensor& t) {
  if (at_work) return;
  const auto busy = working();
  for (SampleHandler* handler : stack()) static_cast<SamplerMode*>(handler)->tape_.mark_as_state(t);
}

void SamplerMode::note_shared_noise() {
  if (graph_->particles)
    graph_->particles_share_noise |= tape_.has_new_noise_without(*graph_->particles);
}

bool SamplerMode::is_passive() const {
  return at_work || !functions_.empty() ||
         torch::autograd::get_current_graph_task_id() != home_task_;
}

SamplerMode::Note SamplerMode::note_of(const at::Tensor& t) {
  const Note* known = notes_.find(t);
  if (known == nullptr) return {};
  Note note = *known;
  // The tensor has since been made a parameter, or the result of a custom Function.
  if (t.requires_grad() && !note.with_gradient.defined()) note.cut_off = false;
  note.noisy = note.noisy && !tape_.is_state(t);
  return note;
}

void SamplerMode::set_note(const at::Tensor& t, Note note) {
  const bool is_blank = !note.noisy && !note.cut_off && !note.scored && !note.is_spent &&
                        note.terms.empty() && note.detached.empty() &&
                        !note.with_gradient.defined();
  if (!is_blank || notes_.find(t) != nullptr) notes_.set(t, std::move(note));
}

SamplerMode::Note SamplerMode::joint_note(c10::ArrayRef<c10::IValue> values) {
  Note joint;
  for_each_tensor(values, [&](const at::Tensor& t) {
    const Note note = note_of(t);
    joint.noisy |= note.noisy;
    joint.scored |= note.scored;
    joint.is_spent |= note.is_spent;
    joint.cut_off |= note.cut_off;
    if (t.requires_grad() || note.with_gradient.defined()) joint.with_gradient = t;
  });
  return joint;
}

void SamplerMode::begin(const FunctionCall& function) {
  const auto is = [&](CallKind kind) {
    return function.style != nullptr && function.style->kind == kind;
  };
  const bool is_users = !is_passive();
  if (is_users) {
    const auto busy = working();
    note_uses(function.arguments);
    if (joint_note(function.arguments).is_spent && function.name != "aleator::average")
      graph_->note({&kSpentNoise, std::string(function.name)});
    // Costs add up, so each may see noise of its own.
    if (!is(CallKind::kCost) && function.name != "aleator::average") {
      for_each_tensor(function.arguments, [&](const at::Tensor& t) { tape_.fix(t); });
    }
  }
  functions_.push_back(is_users && !is(CallKind::kDraw) && joint_note(function.arguments).noisy);
}

at::Tensor SamplerMode::handle(const Site& site) {
  if (std::this_thread::get_id() != home_thread_ || is_passive()) return site.run();
  if (site.kind() == SiteKind::kEvidence) note_shared_noise();
  if (site.kind() == SiteKind::kCost && !dependence_of(site.value()).has_owner()) {
    // With a gradient or a draw of its own, the cost may well use such a value as a target.
    if (const Note note = note_of(site.value()); note.noisy && note.cut_off)
      graph_->note({&kDrawnWithoutGrad, "add_cost", {"noise"}});
  }
  if (!site.is_drawn() || at::GradMode::is_enabled() ||
      graph_->owner->checkpoints().in_function() ||
      !joint_note(c10::IValue(site.distribution().parameters())).wants_gradient())
    return site.run();
  SiteState state = site.state();
  state.found.fault = &kDrawnWithoutGrad;
  return Site(std::move(state)).run();
}

void SamplerMode::end(c10::ArrayRef<c10::IValue> results, bool /*failed*/) {
  if (functions_.back())
    for_each_tensor(results, [&](const at::Tensor& t) { set_note(t, {.noisy = true}); });
  functions_.pop_back();
}

Values SamplerMode::handle(const Call& call) {
  if (is_passive()) return call.run();
  const auto busy = working();
  // A checkpoint would repeat a sampler with torch's default generator.
  const OwnGenerator generator(graph_->generator && !may_be_recomputed() ? graph_->generator
                                                                         : std::nullopt);
  if (std::optional<Values> coin = run_as_coin(call)) return std::move(*coin);
  const OperatorTraits traits = traits_of(call.op());
  if (!traits.reads_only_metadata && !traits.copies_form) note_uses(call.arguments());
  if (!traits.sampler) return run_other(call);
  Values results = run_sampler(call);
  if (traits.is_factory) notes_.expect_copy(results[0].toTensor());
  return results;
}

bool SamplerMode::deserves_draw(const std::vector<at::Tensor>& parameters) {
  const auto has_draw = [](const at::Tensor& t) { return dependence_of(t).has_owner(); };
  return std::ranges::any_of(parameters, &at::Tensor::requires_grad) ||
         std::ranges::any_of(parameters, has_draw) ||
         (!at::GradMode::is_enabled() && joint_note(c10::IValue(parameters)).wants_gradient());
}

PlateSet SamplerMode::plates_for(const std::vector<at::Tensor>& parameters,
                                 std::string_view name) const {
  PlateSet plates;
  for (const at::Tensor& parameter : parameters) plates.add_newest(plates_of(parameter), name);
  for (const Plate& plate : without_lanes(graph_->plates_of_draws())) {
    if (plates.contains(plate)) continue;
    TORCH_CHECK(
        !may_be_recomputed(), name, ": a checkpoint could not repeat this draw along the plate ",
        plate, "; make it with graph.sample, or expand its parameters along that plate beforehand");
    plates.add_newest(PlateSet().with_new(plate, name), name);
  }
  return plates;
}

PlateSet SamplerMode::prepare_draw(const std::vector<at::Tensor>& parameters,
                                   std::string_view name) {
  for (const at::Tensor& parameter : parameters) tape_.fix(parameter);
  PlateSet plates = plates_for(parameters, name);
  TORCH_CHECK(
      plates.empty() || !may_be_recomputed(), name,
      ": a checkpoint could not repeat this draw along its plates; make it with graph.sample");
  return plates;
}

at::Tensor SamplerMode::add_draw(const Distribution& distribution, const at::Tensor& value,
                                 c10::function_ref<at::Tensor()> log_prob, const Message* fault) {
  const bool was_off = !at::GradMode::is_enabled();
  // Samplers are often called under no_grad for no other reason than to cut the path.
  const at::AutoGradMode grad_mode(!c10::InferenceMode::is_enabled());
  if (fault == nullptr && was_off) {
    for (const at::Tensor& parameter : distribution.parameters()) {
      const Note note = note_of(parameter);
      if (note.cut_off || note.with_gradient.defined()) fault = &kDrawnWithoutGrad;
    }
  }
  if (distribution.has_moving_support()) fault = &kMovingSupport;
  const std::string name = distribution.name();
  const DrawOwner::Use use(*graph_->owner, "sample", /*at_work=*/false);

  // A checkpoint repeats this draw by torch's own sampler.
  const OutsideCheckpoint outside(may_be_recomputed());
  const AlreadyDrawn estimator(distribution, graph_->plates_of_draws(), value, log_prob);
  at::Tensor drawn = graph_->run({.kind = SiteKind::kDraw,
                                  .name = name,
                                  .distribution = &distribution,
                                  .estimator = &estimator,
                                  .found = {true, fault}});
  estimator.check_unchanged(name);
  return drawn;
}

at::Tensor SamplerMode::sample(const Distribution& distribution, at::IntArrayRef sample_shape,
                               const OptionalGenerator& generator, bool differentiable) {
  if (is_passive() || in_custom_forward()) return {};
  const std::vector<at::Tensor> parameters = distribution.parameters();
  if (!deserves_draw(parameters)) return {};
  if (differentiable && (may_be_recomputed() || !at::GradMode::is_enabled())) return {};
  const auto busy = working();
  // As a part of another language's distribution, it is scored with the whole.
  if (find_compound_sampler != nullptr && find_compound_sampler()) return {};
  const IgnoreJumps trusted;
  const PlateSet plates = prepare_draw(parameters, distribution.name());
  const Distribution::ScoredDraw drawn = along(plates, [&] {
    return distribution.scored_draw(
        sample_shape, generator || may_be_recomputed() ? generator : graph_->generator,
        differentiable);
  });
  if (differentiable) {
    if (!drawn.value.requires_grad()) return drawn.value;
    const Dependence dependence = record_noise(*graph_, drawn.value, {.by_scope = true});
    const auto as_draw = [&](const at::Tensor& t) {
      return make_tracked(physical_of(t), plates_of(t), dependence);
    };
    at::Tensor result = as_draw(drawn.value);
    distribution.follow_draw(drawn.value, result, as_draw);
    keep_unrounded(result, drawn, as_draw);
    return result;
  }
  at::Tensor result = add_draw(distribution, drawn.value, drawn.log_prob);
  keep_unrounded(result, drawn, [](const at::Tensor& latent) { return latent; });
  return result;
}

Values SamplerMode::run_sampler(const Call& call) {
  // torch's Dirichlet draws inside a Function of its own, which has the right derivative.
  const bool in_function = in_custom_forward();
  if (in_function && aten_name(call) != "_sample_dirichlet") {
    if (!sampler_parameters(call).empty() && graph_->owner->checkpoints().in_function() &&
        joint_note(call.arguments()).wants_gradient()) {
      graph_->note({&kSamplerInFunction, call.name(), {call.name()}});
    }
    return run_as_noise(call);
  }
  std::optional<CompoundSampler> compound;
  if (find_compound_sampler != nullptr) {
    // A factory is called beneath autograd, which the score needs.
    const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
    const bool trains = !c10::InferenceMode::is_enabled();
    const c10::impl::ForceDispatchKeyGuard with_autograd(
        keys.included_, trains ? keys.excluded_ - c10::autograd_dispatch_keyset_with_ADInplaceOrView
                               : keys.excluded_);
    const c10::AutoFwGradMode outside_function(trains);
    compound = find_compound_sampler();
    if (!compound || !compound->sample) {
      compound_noise_.clear();
    } else if (compound_noise_.empty()) {
      start_compound(*compound);
    }
  }
  if (!compound_noise_.empty()) return continue_compound(call);

  std::vector<at::Tensor> parameters;
  for (const size_t place : sampler_parameters(call))
    parameters.push_back(call.arguments()[place].toTensor());
  const bool is_pathwise =
      in_function || (aten_name(call) == "_standard_gamma" && at::GradMode::is_enabled());
  if (!is_pathwise && deserves_draw(parameters)) return run_as_draw(call);
  return compound ? run_for_rsample(call, *compound->distribution) : run_as_noise(call);
}

void SamplerMode::widen_along_particles(const at::Tensor& t, std::string_view operation) {
  // Particles that share their noise only have more variance.
  if (!graph_->particles || !at::GradMode::is_enabled()) return;
  PlateSet particles;
  particles.add(*graph_->particles, operation);
  tape_.widen(t, particles, operation, /*if_possible=*/true);
}

// Like any draw, it has the plates of its parameters and the particles, and gains no others.
Values SamplerMode::run_for_rsample(const Call& call, const Distribution& distribution) {
  Values results = run_as_noise(call);
  const at::Tensor& noise = results[0].toTensor();
  PlateSet plates;
  for (const at::Tensor& parameter : distribution.parameters())
    plates.add_newest(plates_of(parameter), call.name());
  tape_.widen(noise, plates, call.name());
  widen_along_particles(noise, call.name());
  tape_.freeze(noise);
  return results;
}

Values SamplerMode::run_as_noise(const Call& call) {
  const Values arguments = tape_.meet(call);
  for (const size_t place : sampler_parameters(call)) tape_.fix(arguments[place].toTensor());
  Values results = tape_.run(
      Call(call.op(), arguments), [&] { return run_writing(Call(call.op(), arguments)); }, true);
  const at::Tensor& value = results[0].toTensor();
  set_note(value, {.noisy = !traits_of(call.op()).draws_integers && value.is_floating_point(),
                   .is_raw_uniform = is_standard_uniform(call) && !has_aliases(value)});
  return results;
}

Values SamplerMode::run_as_draw(const Call& call) {
  Values arguments = tape_.meet(call);
  // No recording of it could be replayed, so this fixes the noise in its parameters.
  return tape_.run(
      call,
      [&] {
        std::vector<at::Tensor> parameters;
        const Message* fault = nullptr;
        for (const size_t place : sampler_parameters(call)) {
          const Note note = note_of(arguments[place].toTensor());
          if (note.with_gradient.defined()) arguments[place] = note.with_gradient;
          if (note.cut_off && !at::GradMode::is_enabled()) fault = &kDrawnWithoutGrad;
          parameters.push_back(arguments[place].toTensor());
        }
        const PlateSet plates = plates_for(tensors_in(arguments), call.name());
        at::Tensor value = [&] {
          const OutsideCheckpoint outside;
          // On copies, since a target may be plain.
          return call
              .run(map_tensors(arguments,
                               [&](const at::Tensor& t) {
                                 const at::Tensor plain =
                                     spread(follow(t, plates), plates).detach();
                                 return make_tracked(call.schema().is_mutable()
                                                         ? plain.clone(at::MemoryFormat::Contiguous)
                                                         : plain,
                                                     plates, {});
                               }))[0]
              .toTensor();
        }();
        const at::Tensor drawn = [&] {
          const OutsideCheckpoint outside;
          const at::AutoGradMode grad_mode(!c10::InferenceMode::is_enabled());
          const AnyDistribution distribution = distribution_of(Call(call.op(), arguments));
          if (has_lanes(plates)) value = shared_by_lanes(*distribution, value, call);
          return add_draw(
              *distribution, value, [&] { return distribution->log_prob(value); }, fault);
        }();
        const std::vector<at::Tensor> targets = targets_of(call);
        if (targets.empty()) return Values{drawn};
        if (targets[0].sizes() != drawn.sizes()) targets[0].resize_(drawn.sizes());
        static const auto copy = c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", "");
        return run_writing(Call(copy, {targets[0], drawn, false}));
      },
      false);
}

void SamplerMode::start_compound(const CompoundSampler& sampler) {
  struct Listener : Mode {
    Values handle(const Call& call) override {
      Values results = call.run();
      if (traits_of(call.op()).sampler)
        noise.emplace_back(call.name(), results[0].toTensor().detach().clone());
      return results;
    }
    std::vector<std::pair<std::string, at::Tensor>> noise;
  } listener;
  const Distribution& distribution = *sampler.distribution;
  const PlateSet plates = prepare_draw(distribution.parameters(), distribution.name());
  const OutsideCheckpoint outside;
  const at::Tensor value = along(plates, [&] {
    const ModeScope scope(listener);
    return sampler.sample();
  });
  const at::Tensor drawn =
      add_draw(distribution, value, [&] { return distribution.log_prob(value); });
  for (auto& [name, noise] : listener.noise) {
    compound_noise_.emplace_back(
        std::move(name), make_tracked(physical_of(noise), plates_of(noise), dependence_of(drawn)));
  }
}

Values SamplerMode::continue_compound(const Call& call) {
  const auto [name, noise] = std::move(compound_noise_.front());
  compound_noise_.pop_front();
  if (name != call.name()) compound_noise_.clear();
  TORCH_CHECK(name == call.name(), call.name(),
              ": this distribution's sample() does not do the same from the ",
              "same noise, so the scope cannot score it; draw with graph.sample");
  const std::vector<at::Tensor> targets = targets_of(call);
  const at::Tensor& result = targets.empty() ? noise : targets[0];
  if (!is_tracked(result)) {
    tape_.replace(result, noise);
  } else if (!targets.empty()) {
    result.copy_(noise);
  }
  set_note(result, {.scored = true});
  return {result};
}

// A plain tensor cannot keep the dependence of what is written to it, so that becomes control flow.
Values SamplerMode::run_writing(const Call& call) {
  if (!call.schema().is_mutable()) return call.run();
  Dependence written;
  bool has_plates = false;
  for_each_tensor(call.arguments(), [&](const at::Tensor& t) {
    written.add(dependence_of(t));
    has_plates |= !plates_of(t).empty();
  });
  if (has_plates || std::ranges::any_of(targets_of(call), &is_tracked)) return call.run();
  Values results = call.run(map_tensors(call.arguments(), physical_of));
  if (jumps(call)) note_jump(call.name(), tensors_in(call.arguments()), written);
  // Autograd follows the write, so it cuts no path.
  written.paths() = {.cut = written.paths().lost()};
  written.report_read();
  return results;
}

Values SamplerMode::as_pathwise_draw(const Call& call, const Values& results) {
  const Message* fault = at::GradMode::is_enabled() ? nullptr : &kDrawnWithoutGrad;
  return map_tensors(results, [&](const at::Tensor& result) {
    const bool is_cut = is_piecewise_constant(call) || !result.is_floating_point();
    const bool has_gradient =
        std::ranges::any_of(tensors_in(call.arguments()), &at::Tensor::requires_grad);
    const auto is_it = [&](const at::Tensor& t) { return t.is_same(result); };
    if (std::ranges::any_of(tensors_in(call.arguments()), is_it) ||
        (!is_cut && (!result.requires_grad() || fault != nullptr))) {
      return result;
    }
    Dependence dependence = record_noise(*graph_, result, {.by_scope = true, .fault = fault});
    // With a gradient at hand, the tracked operator has noted any jump.
    if (is_cut && (!has_gradient || fault != nullptr)) dependence.paths().cut_all();
    if (is_cut) dependence.cut();
    return traits_of(call.op()).views
               ? alias_result(physical_of(result), plates_of(result), dependence, result)
               : make_tracked(physical_of(result), plates_of(result), dependence);
  });
}

// `dist.sample()` runs under no_grad, on a view of its parameters.
void SamplerMode::note_views(const Call& call, const Values& results) {
  const OutsideCheckpoint outside;
  const at::AutoGradMode grad_mode(true);
  const std::vector<at::Tensor> views =
      tensors_in(call.run(map_tensors(call.arguments(), [&](const at::Tensor& t) {
        const Note note = note_of(t);
        return note.with_gradient.defined() ? note.with_gradient : t;
      })));
  for (size_t i = 0; const at::Tensor& result : tensors_in(results)) {
    const at::Tensor& view = views[i++];
    if (view.requires_grad() && !view.is_same(result)) set_note(result, {.with_gradient = view});
  }
}

// A sum with a draw, x and x.detach(), where x does not depend on the draw, is the straight-through
// trick, here on top of the score.
void SamplerMode::note_terms(const Call& call, const at::Tensor& result, Note& note) {
  constexpr size_t kMostTerms = 4;
  const bool stops = traits_of(call.op()).stops_gradient;
  const std::string_view name = aten_name(call);
  if (!stops && name != "add" && name != "sub" && name != "add_" && name != "sub_") return;
  const auto append = [](auto& nodes, c10::ArrayRef<NodePtr> more) {
    nodes.append(more.begin(), more.end());
    if (nodes.size() > kMostTerms) nodes.erase(nodes.begin(), nodes.end() - kMostTerms);
  };
  for_each_tensor(call.arguments(), [&](const at::Tensor& t) {
    Note own = note_of(t);
    if (t.requires_grad() && !t.is_same(result))
      own.terms.push_back(torch::autograd::impl::gradient_edge(physical_of(t)).function);
    append(stops ? note.detached : note.terms, own.terms);
    append(note.detached, own.detached);
    const SourceSet& sources = dependence_of(t).sources();
    note.detached_time =
        std::max({note.detached_time, own.detached_time,
                  stops && sources && !own.terms.empty() ? sources->owned_time : 0});
  });
  const Dependence& dependence = dependence_of(result);
  if (!dependence.has_owner() || dependence.sources()->owned_time <= note.detached_time ||
      std::ranges::find_first_of(note.terms, note.detached) == note.terms.end())
    return;
  const Source& newest = newest_source(dependence.sources());
  if (newest.owner != graph_->owner) return;
  if (const DrawRecord& draw = graph_->draws[newest.index];
      draw.found.by_scope && draw.route == Route::kScore)
    graph_->note({&kScoredStraightThrough, "", {draw.name}});
}

void SamplerMode::note_uses(c10::ArrayRef<c10::IValue> arguments) {
  for_each_tensor(arguments, [&](const at::Tensor& t) {
    const Note* known = notes_.find(t);
    if (known == nullptr || !known->is_raw_uniform) return;
    Note used = *known;
    used.is_raw_uniform = false;
    notes_.set(t, std::move(used));
  });
}

std::optional<Values> SamplerMode::run_as_coin(const Call& call) {
  const int direction = direction_of_comparison(call);
  if (direction == 0 || !call.arguments()[1].isTensor() || !at::GradMode::is_enabled() ||
      IgnoreJumps::is_on())
    return std::nullopt;
  const bool is_first = note_of(call.arguments()[0].toTensor()).is_raw_uniform;
  const at::Tensor& noise = call.arguments()[is_first ? 0 : 1].toTensor();
  const at::Tensor& chance = call.arguments()[is_first ? 1 : 0].toTensor();
  // Each element needs noise of its own.
  if (!note_of(noise).is_raw_uniform || !chance.requires_grad() ||
      !at::is_expandable_to(chance.sizes(), noise.sizes()) || note_of(chance).noisy ||
      !host.user_line())
    return std::nullopt;
  const IgnoreJumps trusted;
  const PlateSet plates = plates_for({noise, chance}, call.name());
  tape_.widen(noise, plates, call.name());
  const Values met = tape_.meet(call);
  const at::Tensor uniform = met[is_first ? 0 : 1].toTensor();
  if (!plates_of(uniform).includes(without_lanes(plates))) return std::nullopt;
  tape_.freeze(noise);
  tape_.freeze(chance);
  set_note(noise, {.is_spent = true});

  const OutsideCheckpoint outside;
  const at::Tensor p =
      at_least_float(met[is_first ? 1 : 0].toTensor()).clamp(0, 1).expand(noise.sizes());
  const at::Tensor holds = without_dependence(call.run(met)[0].toTensor());
  const bool is_below = is_first == (direction < 0);
  const at::Tensor value = (is_below ? holds : holds.logical_not()).to(p.scalar_type());
  const Bernoulli coin = Bernoulli::from_probs(p);
  const at::Tensor drawn = add_draw(coin, value, [&] { return coin.log_prob(value); });
  return Values{is_below ? drawn.ne(0) : drawn.eq(0)};
}

// Tracked operators find jumps and kinks, once they are told which values vary with noise.
Values SamplerMode::with_noise_shown(const Call& call, Values arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].isTensor() || !arguments[i].toTensor().defined()) continue;
    const at::Tensor t = arguments[i].toTensor();
    if (!t.is_floating_point() || t.unsafeGetTensorImpl()->is_wrapped_number() ||
        !(has_read_noise_ || note_of(call.arguments()[i].toTensor()).noisy))
      continue;
    Dependence dependence = dependence_of(t);
    dependence.continuity().varies = true;
    arguments[i] = alias_result(physical_of(t), plates_of(t), std::move(dependence), t);
  }
  return arguments;
}

Values SamplerMode::run_other(const Call& call) {
  const OperatorTraits traits = traits_of(call.op());
  const Note joint = joint_note(call.arguments());
  const bool grad_off = !at::GradMode::is_enabled();
  const bool in_function = in_custom_forward();
  const bool uses_values =
      !traits.copies_form && !traits.checks_argument && traits.returns_only_tensors;
  const bool scored = joint.scored && (grad_off || !joint.wants_gradient());
  const bool needs_gradient =
      grad_off ? joint.wants_gradient()
               : std::ranges::any_of(tensors_in(call.arguments()), &at::Tensor::requires_grad);
  if (!traits.returns_only_tensors && !traits.reads_only_metadata && !IgnoreJumps::is_on()) {
    has_read_noise_ |= joint.noisy && !needs_gradient;
    if (joint.is_spent) graph_->note({&kSpentNoise, call.name()});
  }
  if (joint.is_spent && uses_values &&
      std::ranges::any_of(tensors_in(call.arguments()), [](const at::Tensor& t) {
        return t.requires_grad() || dependence_of(t).has_owner();
      }))
    graph_->note({&kSpentNoise, call.name()});
  const bool meets_read_noise = has_read_noise_ && needs_gradient && !grad_off &&
                                !IgnoreJumps::is_on() && direction_of_comparison(call) != 0 &&
                                host.user_line();
  const bool may_be_draw = (joint.noisy || meets_read_noise) && uses_values && !scored &&
                           !in_function && !call.schema().is_mutable() && !traits.stops_gradient;
  const bool becomes_draw = may_be_draw && needs_gradient && !grad_off;
  // Under no_grad, a smooth function of noise is most likely a target, and a choice a sampler.
  const bool may_be_lost_draw = may_be_draw && !becomes_draw && (needs_gradient || joint.cut_off);

  if (becomes_draw) {
    for_each_tensor(call.arguments(), [&](const at::Tensor& t) {
      if (note_of(t).noisy) widen_along_particles(t, call.name());
    });
  }
  Values arguments = tape_.meet(call);
  for (size_t i = 0; scored && i < arguments.size(); ++i) {
    if (arguments[i].isTensor() && !call.writes(i) && arguments[i].toTensor().defined() &&
        is_tracked(arguments[i].toTensor())) {
      arguments[i] = arguments[i].toTensor().detach();
    }
  }
  const bool may_jump = traits.jumps || traits.has_kink || is_piecewise_constant(call);
  if (becomes_draw && may_jump) arguments = with_noise_shown(call, std::move(arguments));
  const Call met(call.op(), arguments);
  Values results = tape_.run(
      call,
      [&] {
        const Values plain = run_writing(met);
        return becomes_draw || may_be_lost_draw ? as_pathwise_draw(met, plain) : plain;
      },
      false);

  const bool is_view = traits.views && !traits.stops_gradient && !joint.noisy;
  const bool views_gradient = grad_off && is_view && joint.with_gradient.defined() &&
                              !in_function && !scored && !c10::InferenceMode::is_enabled();
  for_each_tensor(results, [&](const at::Tensor& result) {
    const auto is_it = [&](const at::Tensor& t) { return t.is_same(result); };
    if (!call.schema().is_mutable() && std::ranges::any_of(tensors_in(call.arguments()), is_it))
      return;
    Note note{.noisy = joint.noisy && uses_values && !becomes_draw && result.is_floating_point() &&
                       !is_piecewise_constant(call),
              .cut_off = (grad_off ? needs_gradient : joint.cut_off && !result.requires_grad()) &&
                         uses_values && !traits.stops_gradient && !scored,
              .scored = scored && grad_off,
              .is_spent = joint.is_spent && uses_values};
    if (!grad_off) note_terms(call, result, note);
    set_note(result, std::move(note));
  });
  if (views_gradient) note_views(met, results);
  return results;
}

}  // namespace aleator::internal
