// Where every boxed call on a tracked tensor arrives.
#include <ATen/ExpandUtils.h>
#include <ATen/core/grad_mode.h>

#include "aleator/wrapper/tracked/interface/link.h"
#include "aleator/wrapper/tracked/interface/tensors.h"
#include "aleator/wrapper/tracked/internal/batching/tiers.h"
#include "aleator/wrapper/tracked/internal/call/control_flow.h"
#include "aleator/wrapper/tracked/internal/call/indexing.h"
#include "aleator/wrapper/tracked/internal/call/lookups.h"
#include "aleator/wrapper/tracked/internal/call/routing.h"
#include "aleator/wrapper/tracked/internal/call/warnings.h"
#include "aleator/wrapper/tracked/internal/call/writes.h"
#include "aleator/wrapper/tracked/internal/tensor/centring.h"
#include "aleator/wrapper/tracked/internal/tensor/linear_form.h"

namespace aleator::internal {
namespace {

// Ahead of other wrapper types, so that a result's plates and tags stay on the outside.
constexpr int kPriority = 1000;

Values run_physical(const PlatedCall& call) {
  if (call.plates().empty()) return call.run(call.physical_arguments());
  if (const std::optional<Values> wide =
          call.traits().looks_up ? with_wide_table(call) : std::nullopt) {
    return map_tensors(run_physical(PlatedCall(Call(call.op(), *wide))),
                       [&](const at::Tensor& t) { return t.to(call.tensor(0).scalar_type()); });
  }
  // The other rules reshape, and so may divide by the number of samples.
  const bool direct = call.plates().count() > 0 || call.traits().pointwise;
  std::optional<Values> results = direct ? run_direct(call) : std::nullopt;
  return results ? std::move(*results) : run_batched_or_loop(call);
}

// The second result of these is made from the lengths alone, and others read it with `item()`.
void keep_lengths_plain(const PlatedCall& call, Values& results) {
  const std::string_view name = aten_name(call);
  if (name != "_pack_padded_sequence" && name != "_pad_packed_sequence") return;
  if (Tracked::of(call.tensor(1)) != nullptr) return;
  results[1] =
      some_sample(spread(results[1].toTensor(), call.plates()), call.plates(), call.plates());
}

// Each result is a view of one argument, and takes only that one's plates and tags. All are
// tracked, because a copy of one is often written to next, with a mask made from another.
Values broadcast_tensors(const Call& call) {
  c10::DimVector sizes;
  for_each_tensor(call.arguments(),
                  [&](const at::Tensor& t) { sizes = at::infer_size_dimvector(sizes, t.sizes()); });
  return map_tensors(call.arguments(), [&](const at::Tensor& t) {
    const at::Tensor view = t.sizes() == at::IntArrayRef(sizes) ? t : t.expand(sizes);
    return Wrapper::of(view) != nullptr ? view : alias_result(view, {}, {}, view);
  });
}

// In torch's own errors too, since their shapes are one sample's, which may come as a surprise.
void show_arguments(c10::Error& error, const Call& call) {
  NamedTensors tensors;
  bool any_plate = false;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    const std::string& name = call.schema().arguments()[i].name();
    const bool is_list = call.arguments()[i].isList();
    int64_t item = 0;
    for_each_tensor(call.arguments().slice(i, 1), [&](const at::Tensor& t) {
      tensors.emplace_back(is_list ? c10::str(name, "[", item++, "]") : name, t);
      any_plate |= !plates_of(t).empty();
    });
  }
  if (any_plate) add_plate_table(error, tensors);
}

// The newest plate of each ancestry that has several: Note [Links].
PlateSet newest_plates_of(const Call& call) {
  PlateSet newest;
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    if (std::ranges::any_of(plates_of(tensor), has_ancestor))
      newest.add_newest(plates_of(tensor).where(has_ancestor), call.name());
  });
  return newest;
}

// The arguments on these plates; nullopt if none moved. A target moves there itself, if it shares
// its memory with nothing.
std::optional<Values> followed_to(const PlateSet& newest, const Call& call) {
  if (newest.empty()) return std::nullopt;
  bool moved = false;
  Values arguments = call.arguments().vec();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_target = changes(call, i);
    arguments[i] = map_tensors(arguments[i], [&](const at::Tensor& tensor) {
      Tracked* target = is_target ? Tracked::of(tensor) : nullptr;
      if (target != nullptr && !target->is_alone()) return tensor;
      const at::AutoGradMode keep_history(is_target || at::GradMode::is_enabled());
      at::Tensor followed = follow(tensor, newest);
      if (followed.is_same(tensor)) return tensor;
      moved = true;
      if (target == nullptr) return followed;
      reassign(tensor, physical_of(followed), plates_of(followed));
      return tensor;
    })[0];
  }
  return moved ? std::optional(std::move(arguments)) : std::nullopt;
}

class TrackedType final : public WrapperType {
 public:
  TrackedType()
      : WrapperType("tracked", kPriority,
                    "unwrap it to look at it, or compute with it under deterministic()") {}

  std::optional<Values> handle(const Call& boxed) const override {
    const TensorLock lock(boxed);
    try {
      return serve_call(boxed);
    } catch (c10::Error& error) {
      if (dynamic_cast<Refusal*>(&error) == nullptr) report_failure(boxed);
      show_arguments(error, boxed);
      throw;
    }
  }

 private:
  static Values serve_call(const Call& boxed) {
    if (std::optional<Values> followed = followed_to(newest_plates_of(boxed), boxed)) {
      return serve_call(Call(boxed.op(), *followed));
    }
    const std::string_view name = boxed.name();
    if (name == "aten::broadcast_tensors") return broadcast_tensors(boxed);
    const bool indexes = name.starts_with("aten::index");
    const std::optional<Values> copied = indexes ? with_scalars_copied(boxed) : std::nullopt;
    PlatedCall call(copied ? Call(boxed.op(), *copied) : boxed);
    if (call.traits().random) {
      const PlateSet now = present(call.plates());
      if (std::optional<Values> followed = followed_to(now.without(call.plates()), boxed))
        return serve_call(Call(boxed.op(), *followed));
    }
    if (call.traits().looks_up) call.depend_on(on_unwrapped_samples(call));
    if (std::optional<Values> answer = run_query(call)) return *answer;
    if (std::optional<Values> selected = indexes ? run_as_select(call) : std::nullopt)
      return *selected;
    if (std::optional<Values> routed = call.has_selection() ? run_on_selection(call) : std::nullopt)
      return *routed;
    const std::optional<std::string> warning = warning_for(call);
    const std::vector<at::Tensor> targets =
        call.traits().writes ? targets_of(call) : std::vector<at::Tensor>();
    std::optional<LinearForm> form =
        call.has_form() ? form_of_call(call, call.plates()) : std::nullopt;
    std::optional<Centring> centring = call.has_form() ? centring_of_call(call) : std::nullopt;
    std::optional<Values> deferred = indexes ? defer_selection(call) : std::nullopt;
    const auto run = [&] {
      return targets.empty() ? call.wrap_results(run_physical(call)) : run_write(call, targets);
    };
    const Plate* shared = call.traits().random ? call.plates().find(&shares_noise) : nullptr;
    Values results = deferred            ? std::move(*deferred)
                     : shared != nullptr ? link_of(*shared)->run_random(call, call.plates(), run)
                                         : run();
    if (warning) Tracked::of(results[0].toTensor())->complain(*warning, /*is_advice=*/false);
    if (form) set_linear_form(results[0].toTensor(), std::move(form));
    if (centring) set_centring(results[0].toTensor(), std::move(*centring));
    if (loses_derivative(call)) Tracked::of(results[0].toTensor())->note_lost_derivative();
    if (call.traits().shape_follows_data) {
      report_shape_read(call);
      keep_lengths_plain(call, results);
    }
    if (indexes && selects_view(call)) {
      Tracked::of(results[0].toTensor())->stand_for(call.tensor(0), call.arguments()[1]);
    }
    return results;
  }
};

}  // namespace

const WrapperType& tracked_type() {
  // Never destroyed: tensors in static storage may outlive it.
  static const auto* const type = new TrackedType();
  return *type;
}

}  // namespace aleator::internal
