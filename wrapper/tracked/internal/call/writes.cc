#include "aleator/wrapper/tracked/internal/call/writes.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/grad_mode.h>

#include "aleator/wrapper/tracked/internal/batching/rules/pointwise.h"
#include "aleator/wrapper/tracked/internal/batching/tiers.h"

namespace aleator::internal {
namespace {

using Tensors = std::vector<at::Tensor>;

void check_targets(const PlatedCall& call) {
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    if (!changes(call, i)) continue;
    const c10::Argument& argument = call.schema().arguments()[i];
    for_each_tensor(call.arguments()[i], [&](const at::Tensor& target) {
      const Tracked* tracked = Tracked::of(target);
      if (tracked == nullptr && !is_running_statistic(argument)) {
        call.refuse(c10::str("cannot write a tracked value into the plain tensor '",
                             argument.name(), "', which could not keep its plates and tags"),
                    "write `total = total + cost`, or start from `wrap(total)`, which may then "
                    "be filled part by part");
      }
      if (tracked == nullptr) return;
      if (!call.traits().changes_view) tracked->check_writable(call.name());
    });
  }
}

// Whether a value with tags is written, other than the target's own.
bool brings_dependence(const PlatedCall& call, const at::Tensor& target) {
  return std::ranges::any_of(tensors_in(call.arguments()), [&](const at::Tensor& argument) {
    return !argument.is_same(target) && !dependence_of(argument).empty();
  });
}

// `squeeze_` and its kind change how the target sees its memory, and not the memory.
void change_view(const PlatedCall& call, const at::Tensor& target) {
  const std::string name = call.name().substr(0, call.name().size() - 1);
  const std::string overload = name == "aten::transpose" ? "int" : call.schema().overload_name();
  const auto op = c10::Dispatcher::singleton().findSchema({name, overload});
  if (!op || name == "aten::set") {
    call.refuse("cannot swap the memory of a tracked tensor", "assign it instead");
  }
  const at::Tensor view = Call(*op, call.arguments()).run()[0].toTensor();
  if (call.traits().stops_gradient) Tracked::of(target)->detach_paths();
  Tracked::of(target)->become(physical_of(view), plates_of(view));
}

// Writes in place, or to a copy that has the plates that the target lacks.
bool write_pointwise(const PlatedCall& call, const at::Tensor& target) {
  if (!is_pointwise(call) || !call.writes(0)) return false;
  const bool grows = plates_of(target) != call.plates();
  const at::Tensor destination =
      grows ? spread(target, call.plates()).clone(at::MemoryFormat::Contiguous)
            : physical_of(target);
  const bool written = unless_refused([&] {
    std::optional<Values> arguments = pointwise_arguments(call);
    if (!arguments) return false;
    (*arguments)[0] = destination;
    call.run(std::move(*arguments));
    return true;
  });
  if (written && grows) reassign(target, destination, call.plates());
  return written;
}

// A plain running statistic takes the mean of what each sample would leave in it. Weights need not
// add up to 1, but a mean of statistics must.
void write_statistic(const at::Tensor& target, const at::Tensor& physical, const PlateSet& plates) {
  const at::NoGradGuard no_grad;
  const auto mean = [&](const at::Tensor& values) {
    return physical_of(mean_except(make_tracked(values, plates, {}), {}));
  };
  const at::Tensor values = at_least_float(physical);
  const at::Tensor weight = mean(values.new_ones(plates.sizes()));
  // Like torch's own update, this must not count as a write to a tensor saved for backward.
  target.variable_data().copy_(mean(values).div(weight).where(weight.ne(0), target));
}

// Computes every new value before it writes any.
Values write_copies(const PlatedCall& call, const Tensors& targets) {
  Values results = run_batched_or_loop(call);
  const size_t count = call.schema().returns().size();
  const Tensors values = tensors_in(c10::ArrayRef(results).slice(count));
  const auto fits = [&](size_t i) { return values[i].sizes() == physical_of(targets[i]).sizes(); };
  for (size_t i = 0; i < targets.size(); ++i) {
    const Tracked* tracked = Tracked::of(targets[i]);
    if (tracked != nullptr && !fits(i) && tracked->has_aliases()) {
      call.refuse("cannot resize a tensor that shares memory with another",
                  "give it the result's shape beforehand");
    }
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    Tracked* tracked = Tracked::of(targets[i]);
    if (tracked == nullptr) {
      write_statistic(targets[i], values[i], call.plates());
    } else if (fits(i)) {
      tracked->inner().copy_(values[i]);
    } else {
      reassign(targets[i], physical_of(fresh_result(values[i], call.plates(), {})), call.plates());
    }
  }
  results.resize(count);
  return results;
}

// Wraps the results, but returns the target itself where the schema says so.
Values finish(const PlatedCall& call, Values physical) {
  const c10::FunctionSchema& schema = call.schema();
  physical.resize(schema.returns().size());
  for (size_t i = 0; i < physical.size(); ++i) {
    const c10::AliasInfo* alias = schema.returns()[i].alias_info();
    const auto is_source = [&](const c10::Argument& argument) {
      return alias != nullptr && alias->isWrite() && argument.alias_info() != nullptr &&
             argument.alias_info()->beforeSets() == alias->beforeSets();
    };
    const auto source = std::ranges::find_if(schema.arguments(), is_source);
    physical[i] = source != schema.arguments().end()
                      ? call.arguments()[source - schema.arguments().begin()]
                      : call.wrap_results(physical[i])[0];
  }
  return physical;
}

}  // namespace

Values run_write(const PlatedCall& call, const Tensors& targets) {
  check_targets(call);
  if (call.traits().changes_view && !call.name().starts_with("aten::resize")) {
    change_view(call, targets[0]);
    return finish(call, {});
  }
  for (const at::Tensor& target : targets) {
    Tracked* tracked = Tracked::of(target);
    if (tracked == nullptr) continue;
    if (tracked->plates() != call.plates()) {
      if (tracked->has_aliases()) tracked->grow_with_aliases(call.plates(), call.name());
    } else if (brings_dependence(call, target)) {
      tracked->leave_plain_base(call.name());
    }
  }
  Values results;
  if (call.plates().empty()) {
    results = call.run(call.physical_arguments());
  } else if (targets.size() > 1 || !write_pointwise(call, targets[0])) {
    results = write_copies(call, targets);
  }
  for (const at::Tensor& target : targets) {
    Tracked* tracked = Tracked::of(target);
    if (tracked == nullptr) continue;
    tracked->record_write(call.dependence());
    const Dependence& now = tracked->dependence();
    if ((now.paths().attached || (now.varies() && !call.traits().sampler)) && call.cuts_paths())
      tracked->cut_paths();
  }
  return finish(call, std::move(results));
}

}  // namespace aleator::internal
