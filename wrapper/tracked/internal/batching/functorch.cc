// The second tier: libtorch's batching rules. They are private API, which this file alone uses.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/grad_mode.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/functorch/DynamicLayer.h>
#include <absl/container/flat_hash_set.h>

#include <numeric>
#include <sstream>

#include "aleator/dispatch/internal/beneath_autograd.h"
#include "aleator/wrapper/tracked/internal/batching/rules/pointwise.h"
#include "aleator/wrapper/tracked/internal/batching/tiers.h"
#include "aleator/wrapper/tracked/loop_log.h"

namespace aleator::internal {
namespace {

namespace functorch = at::functorch;

// One vmap level for each plate, and silence: the trial run has already given the operator's
// warnings.
class Levels : private c10::WarningHandler {
 public:
  explicit Levels(const PlateSet& plates) : plates_(&plates), quiet_(this) {}
  ~Levels() override {
    for (size_t i = 0; i < levels_.size(); ++i) functorch::popDynamicLayerAndDeleteMetadata();
  }
  Levels(const Levels&) = delete;
  Levels& operator=(const Levels&) = delete;

  void push() {
    for (const Plate& plate : *plates_) {
      levels_.push_back(functorch::initAndPushDynamicLayer(
          functorch::TransformType::Vmap, plate.size(), functorch::RandomnessType::Different));
    }
  }

  at::Tensor batch(at::Tensor physical, const PlateSet& own) const {
    for (const Plate& plate : own) {
      physical = functorch::makeBatched(physical, 0, levels_[plates_->position(plate)]);
    }
    return physical;
  }

  int64_t first_level() const { return levels_[0]; }
  bool looped() const { return looped_; }

 private:
  void process(const c10::Warning& warning) override { looped_ |= is_vmap_loop(warning); }

  const PlateSet* plates_;
  c10::WarningUtils::WarningHandlerGuard quiet_;
  c10::DimVector levels_;
  bool looped_ = false;
};

// Call this once the levels are gone, so that its own operators are not batched.
at::Tensor unbatch(at::Tensor result, const PlateSet& plates, int64_t first_level) {
  const c10::DimVector sizes = plates.sizes(result.sizes());
  // For each dimension in hand, where it belongs.
  c10::DimVector places(result.dim());
  std::iota(places.begin(), places.end(), plates.size());
  while (const functorch::BatchedTensorImpl* batched = functorch::maybeGetBatchedImpl(result)) {
    places.insert(places.begin() + batched->bdim(), batched->level() - first_level);
    result = at::Tensor(batched->value());
  }
  for (int64_t i = 0; i < plates.size(); ++i) {
    if (std::ranges::find(places, i) != places.end()) continue;
    result = result.unsqueeze(0);
    places.insert(places.begin(), i);
  }
  result = unpermute(result, places);
  return result.sizes() == at::IntArrayRef(sizes) ? result : result.expand(sizes);
}

bool has_trusted_rule(const PlatedCall& call) {
  // The operator sweep found these wrong for some arguments, in ways that the trial run can miss.
  static const absl::flat_hash_set<std::string_view> kWrong = {
      "_cdist_forward", "as_strided", "cdist",         "index_fill",
      "index_fill_",    "roll",       "select_scatter"};
  // These have the right values and the wrong gradients: a tie's is not shared out, and an
  // embedding's options are applied to all samples as one.
  const std::string_view name = aten_name(call);
  if (name.ends_with("median") && call.arguments().size() == 1) return false;
  if (name == "embedding" &&
      (call.named("scale_grad_by_freq")->toBool() || call.named("sparse")->toBool() ||
       call.named("padding_idx")->toInt() != -1)) {
    return false;
  }
  // The direct rule leaves a pointwise call alone only where type promotion is delicate.
  return !is_pointwise(call) && !kWrong.contains(name) &&
         (call.op().hasKernelForDispatchKey(c10::DispatchKey::FuncTorchBatched) ||
          call.op().hasKernelForDispatchKey(c10::DispatchKey::FuncTorchBatchedDecomposition));
}

// Loose, since it looks for mixed-up samples, and one product can round differently from many.
bool roughly_equal(const at::Tensor& a, const at::Tensor& b) {
  if (a.is_meta() || a.equal(b)) return true;
  if (!a.is_floating_point() && !a.is_complex()) return false;
  const double tolerance = a.element_size() <= 2 ? 0.05 : 1e-3;
  const auto scale = b.abs().nan_to_num(0, 0, 0).max().item<double>();
  return a.allclose(b, tolerance, tolerance * scale, /*equal_nan=*/true);
}

bool agrees(const at::Tensor& physical, const at::Tensor& trial, const PlatedCall& call) {
  bool same = physical.dtype() == trial.dtype() &&
              physical.sizes().slice(call.plates().size()) == trial.sizes();
  for_each_tensor(call.arguments(), [&](const at::Tensor& argument) {
    same = same && share_memory(physical, argument) == share_memory(trial, argument);
  });
  if (!same || call.traits().random) return same;
  const at::NoGradGuard no_grad;
  // The verdict is on the rule, not on these values, so a compiled step need not repeat it.
  const BeneathAutograd unrecorded(nullptr);
  const PartWatch no_part(nullptr);
  return roughly_equal(some_sample(physical, call.plates(), call.plates()), trial);
}

// The calls on a device whose rule has agreed with a trial run. Comparing the two makes the host
// wait, so there it is done once for each operator, set of options, and layout of the tensors.
class Proven {
 public:
  explicit Proven(const PlatedCall& call) {
    if (std::ranges::all_of(tensors_in(call.arguments()), &at::Tensor::is_cpu)) return;
    std::ostringstream text;
    text << call.op().operator_name() << at::IntArrayRef(call.plates().sizes())
         << c10::impl::tls_local_dispatch_key_set().excluded_.raw_repr();
    const Values options = map_tensors(call.arguments(), [&](const at::Tensor& t) {
      text << t.device() << t.dtype() << t.sizes() << t.strides();
      for (const Plate& plate : plates_of(t)) text << ' ' << call.plates().position(plate);
      return at::Tensor();
    });
    for (const c10::IValue& option : options) {
      const bool printable = option.isScalar() || option.isString() || option.isIntList();
      printable ? text << ',' << option : text << ',' << option.tagKind();
    }
    signature_ = std::move(text).str();
  }

  bool is_known() const { return !signature_.empty() && known().contains(signature_); }
  void remember() const {
    if (signature_.empty()) return;
    if (known().size() >= kMost) known().clear();
    known().insert(signature_);
  }

 private:
  static constexpr size_t kMost = 4096;
  static absl::flat_hash_set<std::string>& known() {
    thread_local absl::flat_hash_set<std::string> signatures;
    return signatures;
  }

  // Empty on the CPU.
  std::string signature_;
};

}  // namespace

std::optional<Values> run_batched(const PlatedCall& call) {
  // Inside a torch.func transform, our levels would interleave with its own.
  if (!has_trusted_rule(call) || functorch::maybeCurrentDynamicLayer().has_value()) return {};

  // Some rules accept calls that a sample would not, change the shape or dtype of a 0-dim sample,
  // or mix samples up. One real sample shows what its results must be, or raises the right error.
  const Proven proven(call);
  std::optional<std::vector<at::Tensor>> trials;
  if (!proven.is_known()) {
    const at::NoGradGuard no_grad;
    const PartWatch no_part(nullptr);
    trials = tensors_in(call.evaluate(call.sample_arguments()));
  }

  // Without a plate, a target could not hold every sample and a random operator could share noise.
  Values physical;
  std::vector<const PlateSet*> own;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    const bool needs_all = changes(call, i) || call.traits().random;
    physical.push_back(map_tensors(call.arguments()[i], [&](const at::Tensor& tensor) {
      own.push_back(needs_all ? &call.plates() : &plates_of(tensor));
      return spread(tensor, *own.back());
    })[0]);
  }

  int64_t first_level = 0;
  bool looped = false;
  std::optional<Values> results = unless_refused([&]() -> std::optional<Values> {
    Values batched;
    {
      Levels levels(call.plates());
      levels.push();
      size_t next = 0;
      batched = call.evaluate(map_tensors(
          physical, [&](const at::Tensor& tensor) { return levels.batch(tensor, *own[next++]); }));
      first_level = levels.first_level();
      looped = levels.looped();
    }
    return map_tensors(batched, [&](const at::Tensor& result) {
      return unbatch(result, call.plates(), first_level);
    });
  });
  const auto as_tried = [&](const at::Tensor& a, const at::Tensor& b) {
    return agrees(a, b, call);
  };
  if (!results || (trials && !std::ranges::equal(tensors_in(*results), *trials, as_tried)))
    return {};
  if (trials) proven.remember();
  if (looped) note_loop(call.name());
  return results;
}

}  // namespace aleator::internal
