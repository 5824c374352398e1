#include "aleator/stochastic/estimator_state.h"

#include <ATen/ops/scalar_tensor.h>
#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include <mutex>

#include "aleator/dispatch/files/internal/archive.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/text.h"
#include "aleator/dispatch/internal/transforms.h"
#include "aleator/dispatch/program/internal/recording/step_recorder.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/site.h"

namespace aleator {

using namespace internal;

namespace {

constexpr Format kStateFormat{"aleator.estimator", 1};
constexpr int64_t kMaxStateBytes = int64_t{1} << 32;

bool is_state_vector(const at::Tensor& t) {
  return t.defined() && is_plain(t) && !t.is_meta() && t.dim() == 1 &&
         t.scalar_type() == at::kDouble;
}

at::Tensor own_copy(const at::Tensor& vector, at::Device device) {
  const c10::InferenceMode usable_in_training(false);
  return vector.detach().to(device, at::kDouble, false, /*copy=*/true,
                            at::MemoryFormat::Contiguous);
}

}  // namespace

// A vector keeps its memory, so that a compiled step can read and write it there.
struct EstimatorState::Numbers {
  at::Tensor find(const std::string& key) {
    const std::lock_guard lock(mutex);
    const auto found = vectors.find(key);
    return found != vectors.end() ? found->second : at::Tensor();
  }

  void copy(const at::Tensor& to, const at::Tensor& from) {
    if (StepRecorder::current() != nullptr || !is_ordinary(to) || !to.is_cpu() || !from.is_cpu()) {
      to.copy_(from);
      return;
    }
    const std::lock_guard lock(mutex);
    std::copy_n(from.const_data_ptr<double>(), from.numel(), to.mutable_data_ptr<double>());
  }

  at::Tensor copy_of(const at::Tensor& stored, at::Device device) {
    at::Tensor result = stored.new_empty(stored.sizes(), at::device(device));
    copy(result, stored);
    return result;
  }

  void replace(const std::string& key, at::Tensor vector) {
    const std::lock_guard lock(mutex);
    std::swap(vectors[key], vector);
  }

  std::string kind;
  // No tensor is freed under it, since that may wait for Python's lock.
  std::mutex mutex;
  StateDict vectors;
};

EstimatorState::EstimatorState(const std::string& kind) : numbers_(std::make_shared<Numbers>()) {
  numbers_->kind = printable(kind);
}

EstimatorState::Slot EstimatorState::slot(const Site& site, int64_t size) const {
  TORCH_CHECK(numbers_ != nullptr, "sample '", site.name(), "': this estimator has no state; ",
              "give its constructor an EstimatorState with a kind");
  Slot slot;
  slot.numbers_ = numbers_;
  slot.key_ = absl::StrCat(numbers_->kind, "/", site.occurrence(), "/", printable(site.name()));
  slot.size_ = size;
  const std::vector<at::Tensor> parameters = site.distribution().parameters();
  if (!parameters.empty()) slot.device_ = parameters[0].device();
  return slot;
}

at::Tensor EstimatorState::Slot::stored() const {
  at::Tensor stored = numbers_->find(key_);
  if (!stored.defined()) {
    if (StepRecorder* recorder = StepRecorder::current()) {
      recorder->note_break({c10::str("the state '", key_,
                                     "' is new in each step; make its estimator outside the model"),
                            /*may_be_one_off=*/true});
    }
    return {};
  }
  TORCH_CHECK(stored.numel() == size_, "sample: the state '", key_, "' has ", stored.numel(),
              " numbers, but this draw needs ", size_, "; it was learned ",
              "for another shape or with other options, so use a new estimator or another name");
  return stored;
}

at::Tensor EstimatorState::Slot::get() const {
  const at::Tensor vector = stored();
  return vector.defined() ? numbers_->copy_of(vector, at::kCPU) : vector;
}

at::Tensor EstimatorState::Slot::get_on_device() const {
  at::Tensor vector = stored();
  if (!vector.defined()) return vector;
  if (vector.device() != device_) numbers_->replace(key_, vector = own_copy(vector, device_));
  return numbers_->copy_of(vector, device_);
}

void EstimatorState::Slot::set(const at::Tensor& numbers) const {
  TORCH_CHECK(is_state_vector(numbers) || !in_transform(), "the state '", key_,
              "' cannot learn inside a torch.func transform; draw with an estimator that does not "
              "learn, such as ScoreFunction");
  TORCH_CHECK(is_state_vector(numbers) && numbers.numel() == size_, "the state '", key_,
              "' must be a plain float64 vector of size ", size_);
  const at::Tensor old = numbers_->find(key_);
  const bool fits = old.defined() && old.numel() == size_;
  at::Tensor copy = own_copy(numbers, fits ? old.device() : numbers.device());
  // It turns NaN if the step has failed a check.
  if (const at::Tensor& cost = cost_of_unchecked_step(); cost.defined())
    copy.add_(cost.detach().to(copy.device()), /*alpha=*/0);
  if (fits && !old.is_cpu()) return numbers_->copy(old, copy.where(copy.isfinite().all(), old));
  if (!always_in(copy, kFinite)) return;
  fits ? numbers_->copy(old, copy) : numbers_->replace(key_, std::move(copy));
}

std::string EstimatorState::kind() const { return numbers_ ? numbers_->kind : ""; }

StateDict EstimatorState::state_dict() const {
  StateDict state;
  if (numbers_) {
    const std::lock_guard lock(numbers_->mutex);
    state = numbers_->vectors;
  }
  for (auto& [key, vector] : state) vector = numbers_->copy_of(vector, at::kCPU);
  state["version"] = at::scalar_tensor(kStateFormat.version, at::kLong);
  return state;
}

void EstimatorState::load_state_dict(const StateDict& state) const {
  const auto version = state.find("version");
  TORCH_CHECK(version != state.end() && version->second.defined() && version->second.numel() == 1,
              "load_state_dict: state has no 'version'; give what state_dict() returned");
  TORCH_CHECK(version->second.item<double>() <= kStateFormat.version,
              "load_state_dict: state has format version ", version->second.item(),
              ", and this Aleator reads up to ", kStateFormat.version, "; upgrade Aleator");
  StateDict vectors;
  for (const auto& [key, vector] : state) {
    if (key == "version") continue;
    TORCH_CHECK(numbers_ && key.starts_with(numbers_->kind + "/") && key == printable(key),
                "load_state_dict: the state '", printable(key),
                "' belongs to another kind of estimator; load it into the kind that saved it");
    TORCH_CHECK(is_state_vector(vector) && always_in(vector, kFinite),
                "load_state_dict: the state '", key,
                "' must be a finite float64 vector; give what ", "state_dict() returned");
    vectors[key] = own_copy(vector, at::kCPU);
  }
  if (!numbers_) return;
  for (auto& [key, vector] : vectors) {
    const at::Tensor old = numbers_->find(key);
    if (old.defined() && old.numel() == vector.numel())
      numbers_->copy(old, std::exchange(vector, old));
  }
  const std::lock_guard lock(numbers_->mutex);
  numbers_->vectors.swap(vectors);
}

void EstimatorState::save(const std::filesystem::path& path) const {
  nlohmann::json keys = nlohmann::json::array();
  Archive archive;
  for (const auto& [key, vector] : state_dict()) {
    if (key == "version") continue;
    keys.push_back(key);
    archive.buffers.push_back(vector.contiguous().view(at::kByte));
  }
  archive.document = nlohmann::json{{"keys", keys}}.dump();
  save_archive("Estimator::save", path, kStateFormat, archive);
}

void EstimatorState::load(const std::filesystem::path& path) const {
  const Archive archive = load_archive("Estimator::load", path, kStateFormat, kMaxStateBytes);
  const auto expect = [&](bool holds) {
    TORCH_CHECK(holds, "Estimator::load: ", path, " is corrupt (its keys do not match its ",
                "buffers); save or copy it again");
  };
  const auto document = nlohmann::json::parse(archive.document, nullptr, false);
  expect(document.contains("keys") && document["keys"].is_array() &&
         document["keys"].size() == archive.buffers.size());
  StateDict state = {{"version", at::scalar_tensor(archive.version, at::kLong)}};
  for (size_t i = 0; i < archive.buffers.size(); ++i) {
    const nlohmann::json& key = document["keys"][i];
    expect(key.is_string() && archive.buffers[i].nbytes() % sizeof(double) == 0);
    expect(state.emplace(key.get<std::string>(), archive.buffers[i].view(at::kDouble)).second);
  }
  load_state_dict(state);
}

}  // namespace aleator
