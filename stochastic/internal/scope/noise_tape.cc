#include "aleator/stochastic/internal/scope/noise_tape.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/grad_mode.h>

#include <set>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/wrapper/tracked/interface/independent_noise.h"

namespace aleator::internal {
namespace {

constexpr std::string_view kDrawnTwice =
    "it was given noise as it was before that met a plate and was drawn again, so two parts of the "
    "model see different noise";

// Those of `plates` that `known` lacks. The plates of one beam search count as one, and lanes,
// which share their noise, as none.
PlateSet lacking(const PlateSet& known, const PlateSet& plates) {
  PlateSet missing = without_lanes(plates);
  for (const Plate& plate : plates) {
    if (known.contains(plate) || known.relative(plate) != nullptr) missing = missing.without(plate);
  }
  return missing;
}

PlateSet plates_in(c10::ArrayRef<c10::IValue> values, std::string_view operation) {
  PlateSet all;
  for_each_tensor(values,
                  [&](const at::Tensor& t) { all.add(lacking(all, plates_of(t)), operation); });
  return all;
}

}  // namespace

void NoiseTape::complain(std::string_view operation, std::string_view problem) {
  const std::string message =
      c10::str(operation, ": ", problem, "; draw it with randn_like of a tensor that has the ",
               "plates, or with graph.sample; to share it on purpose, wrap() it first");
  owner_->complain(message + " [shared-noise]", /*is_advice=*/false);
}

NoiseTape::Memory* NoiseTape::known_memory(const at::Tensor& t) {
  return memories_.empty() || is_tracked(t) ? nullptr : memories_.find(memory_of(t));
}

int64_t NoiseTape::version_of(const at::Tensor& t) {
  const Memory* memory = known_memory(t);
  return (t.is_inference() ? 0 : t._version()) + (memory != nullptr ? memory->writes : 0);
}

bool NoiseTape::is_state(const at::Tensor& t) {
  const at::Tensor& physical = physical_of(t);
  const at::TensorBase& base = physical.is_view() ? physical._base() : physical;
  const Memory* memory = known_memory(t);
  return (base.requires_grad() && base.is_leaf()) || (memory != nullptr && memory->is_state);
}

void NoiseTape::mark_as_state(const at::Tensor& t) {
  fix(t);
  if (!is_tracked(t) && memory_of(t) != nullptr) memories_.at(memory_of(t), {}).is_state = true;
}

const NoiseTape::Place* NoiseTape::place_of(const at::Tensor& t) {
  const Place* place = places_.find(t);
  const Memory* memory = place == nullptr ? known_memory(t) : nullptr;
  const Id node = place != nullptr ? place->node : memory != nullptr ? memory->node : -1;
  if (node < 0) return nullptr;
  if (!physical_of(t).is_view() && is_state(t)) {
    fix(node);
    name(t, -1, 0);
    if (nodes_[node].stale && !is_tracked(t)) complain("requires_grad_", kDrawnTwice);
    return nullptr;
  }
  if (place != nullptr) return place;
  if (nodes_[node].stale) {
    complain("an alias such as `.data`", kDrawnTwice);
    return nullptr;
  }
  if (nodes_[node].fixed) return nullptr;
  forbid_replay(node);
  name(t, node, 0);
  return places_.find(t);
}

void NoiseTape::name(const at::Tensor& t, Id node, size_t result) {
  if (node >= 0 || places_.find(t) != nullptr) places_.set(t, {node, result, version_of(t)});
  if (is_tracked(t) || memory_of(t) == nullptr || t.is_view()) return;
  if (node >= 0 || known_memory(t) != nullptr) memories_.at(memory_of(t), {}).node = node;
}

void NoiseTape::forbid_replay(Id node) {
  if (nodes_[node].stale || nodes_[node].fixed) return;
  nodes_[node].op.reset();
  nodes_[node].results.clear();
}

std::vector<NoiseTape::Id> NoiseTape::ancestors(Id node,
                                                c10::function_ref<bool(const Node&)> wanted) const {
  std::vector<Id> found;
  for (std::set<Id> pending = {node}; !pending.empty();) {
    const Id id = pending.extract(std::prev(pending.end())).value();
    if (!wanted(nodes_[id])) continue;
    found.push_back(id);
    for (const auto& input : nodes_[id].inputs) {
      if (const Place* place = std::get_if<Place>(&input)) pending.insert(place->node);
    }
  }
  std::ranges::reverse(found);
  return found;
}

void NoiseTape::fix(Id node) {
  for (const Id id : ancestors(node, [](const Node& n) { return !n.fixed; }))
    nodes_[id].fixed = true;
}

void NoiseTape::freeze(const at::Tensor& t) {
  if (const Place* place = place_of(t)) fix(place->node);
}

void NoiseTape::fix(const at::Tensor& t) {
  freeze(t);
  refreshed(t, /*is_target=*/true, "a function of Aleator");
}

void NoiseTape::replace(const at::Tensor& t, const at::Tensor& value) {
  nodes_.push_back({.fixed = true, .stale = true, .results = {keep(value)}});
  name(t, std::ssize(nodes_) - 1, 0);
}

void NoiseTape::widen(const at::Tensor& t, const PlateSet& plates, std::string_view operation,
                      bool if_possible) {
  if (const Place* place = place_of(t)) widen(place->node, plates, operation, if_possible);
}

void NoiseTape::widen(Id node, const PlateSet& plates, std::string_view operation,
                      bool if_possible) {
  const std::vector<Id> narrow =
      ancestors(node, [&](const Node& n) { return !n.fixed && !lacking(n.met, plates).empty(); });
  const auto new_plates = [&](const Node& noise) {
    PlateSet wanted = lacking(noise.met, plates);
    for (const Plate& plate : plates) {
      if (state_of(plate).ancestry > noise.time && owner_->owns(plate) && wanted.contains(plate))
        wanted = wanted.without(plate);
    }
    return wanted;
  };
  const auto is_spoilt = [&](const auto& input) {
    return std::holds_alternative<Kept>(input) && !is_intact(std::get<Kept>(input));
  };
  std::vector<Id> pending;
  bool possible = !may_be_recomputed();
  for (const Id id : narrow) {
    const Node& one = nodes_[id];
    if (one.makes_noise && !new_plates(one).empty()) pending.push_back(id);
    possible =
        possible && one.op && (one.makes_noise || std::ranges::none_of(one.inputs, is_spoilt));
  }
  if (!possible && !pending.empty()) {
    if (if_possible) return;
    fix(node);
    return complain(operation,
                    "all indices of a plate share the same noise, which cannot be drawn again "
                    "inside a checkpoint, after a use of its `.data`, or after a write to a view "
                    "or to what it was combined with");
  }
  for (const Id id : pending) nodes_[id].along.add(new_plates(nodes_[id]), operation);
  for (const Id id : narrow) nodes_[id].met.add(lacking(nodes_[id].met, plates), operation);
  while (!pending.empty()) {
    Node& changed = nodes_[pending.back()];
    pending.pop_back();
    const bool was_done = std::exchange(changed.stale, true) && changed.results.empty();
    changed.results.clear();
    if (!was_done) pending.insert(pending.end(), changed.users.begin(), changed.users.end());
  }
}

bool NoiseTape::replay_one(Node& node) {
  if (!node.op) return false;
  std::vector<at::Tensor> inputs;
  for (const auto& input : node.inputs) {
    const Place* place = std::get_if<Place>(&input);
    const Kept& kept =
        place != nullptr ? nodes_[place->node].results[place->result] : std::get<Kept>(input);
    if (!is_intact(kept) && !node.makes_noise) return false;
    inputs.push_back(kept.tensor);
  }
  const at::AutoGradMode grad_mode(node.grad_mode);
  const c10::impl::ForceDispatchKeyGuard autocast(c10::impl::tls_local_dispatch_key_set().included_,
                                                  node.excluded_keys);
  size_t next = 0;
  Values arguments =
      map_tensors(node.arguments, [&](const at::Tensor& /*blank*/) { return inputs[next++]; });
  const Call call(*node.op, arguments);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!call.writes(i)) continue;
    const at::Tensor target = arguments[i].toTensor();
    arguments[i] =
        make_tracked(physical_of(target).clone(), plates_of(target), dependence_of(target));
  }
  IndependentNoise noise(node.along);
  std::optional<ModeScope> scope;
  if (node.makes_noise) scope.emplace(noise);
  for (at::Tensor& result : tensors_in(call.run())) {
    if (const SourceSet added = subtract(node.sources, dependence_of(result).sources())) {
      Dependence dependence(added);
      dependence.paths().attached = added;
      dependence.add(dependence_of(result));
      result = make_tracked(physical_of(result), plates_of(result), std::move(dependence));
    }
    node.results.push_back(keep(result));
  }
  return true;
}

at::Tensor NoiseTape::replay(const Place& place) {
  for (const Id id : ancestors(place.node, [](const Node& n) { return n.results.empty(); })) {
    if (!replay_one(nodes_[id])) return {};
  }
  const Kept& kept = nodes_[place.node].results[place.result];
  return is_intact(kept) ? kept.tensor : at::Tensor();
}

// A target cannot be replaced by another tensor, but a tracked one can become the replayed value.
at::Tensor NoiseTape::refreshed(const at::Tensor& t, bool is_target, std::string_view operation) {
  const Place* found = place_of(t);
  if (found == nullptr || !nodes_[found->node].stale) return t;
  const Place place = *found;
  const bool possible = place.version == version_of(t) &&
                        (!may_be_recomputed() || nodes_[place.node].met.empty()) &&
                        (!is_target || (is_tracked(t) && !has_aliases(t)));
  at::Tensor value = possible ? replay(place) : at::Tensor();
  if (value.defined() && !is_target) return value;
  if (value.defined()) {
    const at::AutoGradMode keep_history(true);
    reassign(t, physical_of(value).clone(), plates_of(value));
    name(t, place.node, place.result);
  } else {
    complain(operation, kDrawnTwice);
    name(t, -1, 0);
  }
  return t;
}

std::vector<at::Tensor> NoiseTape::finish() {
  std::vector<at::Tensor> stale;
  if (std::ranges::none_of(nodes_, &Node::stale)) return stale;
  for (const at::Tensor& t : places_.living()) {
    const Place place = *places_.find(t);
    if (place.node < 0 || !nodes_[place.node].stale || nodes_[place.node].met.empty()) continue;
    const bool can_move = is_tracked(t) && !has_aliases(t) && place.version == version_of(t);
    if (can_move && replay(place).defined()) {
      refreshed(t, /*is_target=*/true, "the end of the scope");
    } else {
      stale.push_back(t);
    }
  }
  return stale;
}

Values NoiseTape::meet(const Call& call) {
  Values arguments = call.arguments().vec();
  const OperatorTraits traits = traits_of(call.op());
  if (nodes_.empty() || traits.reads_only_metadata || traits.checks_argument) return arguments;
  PlateSet plates;
  // A replayed value may bring plates that the other noise has yet to meet.
  do {
    plates = plates_in(arguments, call.name());
    for_each_tensor(call.arguments(), [&](const at::Tensor& t) {
      const Place* place = place_of(t);
      if (place == nullptr) return;
      // The tensor was written through another view.
      if (place->version != version_of(t)) forbid_replay(place->node);
      if (!plates.empty()) widen(place->node, plates, call.name(), /*if_possible=*/false);
    });
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto refresh = [&](const at::Tensor& t) {
        return refreshed(t, changes(call, i), call.name());
      };
      arguments[i] = map_tensors(call.arguments()[i], refresh)[0];
    }
  } while (!lacking(plates, plates_in(arguments, call.name())).empty());
  return arguments;
}

bool NoiseTape::has_new_noise_without(const Plate& plate) {
  const auto first =
      nodes_.begin() + static_cast<Id>(std::exchange(nodes_looked_at_, nodes_.size()));
  return std::any_of(first, nodes_.end(), [&](const Node& node) {
    return node.makes_noise && !node.along.contains(plate) && node.along.relative(plate) == nullptr;
  });
}

Values NoiseTape::run(const Call& call, c10::function_ref<Values()> compute, bool makes_noise) {
  if (nodes_.empty() && !makes_noise) return compute();
  const OperatorTraits traits = traits_of(call.op());
  if (traits.reads_only_metadata || traits.checks_argument) return compute();
  const std::vector<at::Tensor> tensors = tensors_in(call.arguments());
  const std::vector<at::Tensor> targets = targets_of(call);
  const auto open_place = [&](const at::Tensor& t) {
    const Place* place = place_of(t);
    return place != nullptr && !nodes_[place->node].fixed ? place : nullptr;
  };
  const auto compute_and_note_writes = [&] {
    Values results = compute();
    for (const at::Tensor& target : targets) {
      if (traits.changes_view && places_.find(target) == nullptr) continue;
      if (!traits.changes_view && !is_tracked(target) && memory_of(target) != nullptr)
        ++memories_.at(memory_of(target), {}).writes;
      name(target, -1, 0);
    }
    return results;
  };
  if (std::ranges::any_of(targets, [&](const at::Tensor& t) { return is_state(t); })) {
    for (const at::Tensor& t : tensors) freeze(t);
    return compute_and_note_writes();
  }
  if (!makes_noise && std::ranges::none_of(tensors, open_place)) return compute_and_note_writes();

  const bool returns_target =
      targets.size() == 1 && call.schema().is_mutable() && call.schema().returns().size() == 1;
  const bool into_view = returns_target && has_aliases(targets[0]);
  const bool replayable = traits.returns_only_tensors && (targets.empty() || returns_target) &&
                          !into_view && !traits.changes_view && (makes_noise || !traits.random) &&
                          !in_custom_forward() && shape_deciders(call).empty() &&
                          call.name() != kLastCallBeforeExport;
  Node node{.makes_noise = makes_noise,
            .grad_mode = at::GradMode::is_enabled(),
            .excluded_keys = c10::impl::tls_local_dispatch_key_set().excluded_,
            .time = next_id()};
  if (replayable && !may_be_recomputed()) {
    node.op = call.op();
    static const auto* const blank = new at::Tensor(at::detail::empty_cpu({}, at::kByte));
    node.arguments = map_tensors(call.arguments(), [](const at::Tensor& /*t*/) { return *blank; });
  }
  for (const at::Tensor& t : tensors) {
    const Place* place = place_of(t);
    if (open_place(t) != nullptr && !replayable) fix(place->node);
    if (makes_noise || !node.op) {
      if (place != nullptr && replayable && !makes_noise) node.inputs.emplace_back(*place);
      if (node.op) node.inputs.emplace_back(keep(t));
    } else if (place != nullptr && (!nodes_[place->node].fixed || nodes_[place->node].stale)) {
      node.inputs.emplace_back(*place);
    } else {
      node.inputs.emplace_back(keep(returns_target && t.is_same(targets[0]) ? t.clone() : t));
    }
  }
  Values results = compute_and_note_writes();
  // Noise in part of a plain buffer can no longer be drawn again, but it should still be reported.
  const bool into_buffer = into_view && !is_tracked(targets[0]);
  if (!replayable && !into_buffer && !(makes_noise && sampler_parameters(call).empty()))
    return results;

  const Id id = std::ssize(nodes_);
  std::vector<at::Tensor> made = tensors_in(results);
  if (made.empty()) return results;
  node.makes_noise |= into_buffer;
  node.met = node.along = plates_in(results, call.name());
  node.sources = dependence_of(made[0]).sources();
  if (makes_noise && node.op) node.results.push_back(keep(made[0].clone()));
  for (const auto& input : node.inputs) {
    if (const Place* place = std::get_if<Place>(&input)) nodes_[place->node].users.push_back(id);
  }
  nodes_.push_back(std::move(node));
  for (size_t i = 0; i < made.size(); ++i) {
    const auto is_it = [&](const at::Tensor& t) { return t.is_same(made[i]); };
    if (returns_target || std::ranges::none_of(tensors, is_it)) name(made[i], id, i);
  }
  if (makes_noise && traits.is_factory) places_.expect_copy(made[0]);
  if (into_buffer) name(at::Tensor(targets[0]._base()), id, 0);
  return results;
}

}  // namespace aleator::internal
