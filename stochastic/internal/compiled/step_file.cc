#include "aleator/stochastic/internal/compiled/step_file.h"

#include <ATen/Context.h>
#include <ATen/ops/zeros.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/variable.h>

#include <set>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/internal/text.h"
#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/program/internal/format.h"
#include "aleator/dispatch/trace/internal/literal.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"

namespace aleator::internal {
namespace {

using nlohmann::json;

constexpr Format kStepFormat{"aleator.step", 1};

json layout_of(const at::Tensor& t, int64_t storage) {
  return {{"storage", storage},
          {"sizes", t.sizes().vec()},
          {"strides", t.strides().vec()},
          {"offset", t.storage_offset()}};
}

void check_names(const char* kind, const std::vector<std::string>& names, size_t count) {
  TORCH_CHECK(names.size() == count, "save: the step has ", count, " ", kind, ", but ",
              names.size(), " names for them; give one name for each");
  TORCH_CHECK(std::set(names.begin(), names.end()).size() == count, "save: two of the ", kind,
              " have one name; give each its own");
}

class StepWriter {
 public:
  explicit StepWriter(const StepProgram& step) : step_(&step), code_(code_of(step.program)) {
    for (size_t i = 0; i < step.outside.size(); ++i)
      slots_[memory_of(step.outside[i].whole())] = code_.inputs[i];
  }

  Archive write(const StepNames& names, const OptionalGenerator& own) && {
    check_names("inputs", names.inputs, step_->copies.size());
    check_names("results", names.results, step_->report.results.size());
    json document = {{"inputs", json::array()},    {"parameters", json::array()},
                     {"gradients", json::array()}, {"costs", json::array()},
                     {"results", names.results},   {"padding", take_out_generators(own)}};
    for (size_t i = 0; i < step_->copies.size(); ++i) {
      const size_t first = first_place(step_->copies, i);
      TORCH_CHECK(first == i, "save: in the last call the inputs ",
                  internal::quoted(names.inputs[first]), " and ", internal::quoted(names.inputs[i]),
                  " were one tensor; call the step with two");
      json input = layout_of(step_->copies[i], slot_of(step_->copies[i]));
      input["name"] = names.inputs[i];
      document["inputs"].push_back(std::move(input));
    }
    for (const auto& [name, tensor] : names.parameters) {
      TORCH_CHECK(tensor.defined() && is_ordinary(tensor) && !tensor.is_meta(),
                  "save: the parameter ", internal::quoted(name),
                  " is not a plain, dense tensor; leave it out");
      json parameter = layout_of(tensor, slot_of(tensor));
      parameter["name"] = name;
      document["parameters"].push_back(std::move(parameter));
    }
    for (const StepProgram::Target& target : step_->targets)
      document["gradients"].push_back(owner_of(target, names));
    for (const auto& [name, cost] : step_->report.costs) document["costs"].push_back(name);
    store_state();
    Archive archive;
    document["program"] = encode_code("save", code_, archive.buffers);
    document["state"] = state_;
    archive.document = text_of_document("save", document);
    return archive;
  }

 private:
  // Returns the calls that draw padding, which takes no number from the step's own generator.
  std::vector<size_t> take_out_generators(const OptionalGenerator& own) {
    std::vector<size_t> padding;
    for (size_t i = 0; i < code_.instructions.size(); ++i) {
      TORCH_CHECK(code_.instructions[i].op.name != kLoopTest,
                  "save: the step has a loop that any_sample ends, and without the model a longer "
                  "one could not be run; give the loop a fixed length");
      for (Operand& argument : code_.instructions[i].arguments) {
        if (!argument.literal.isGenerator()) continue;
        const at::Generator used = std::exchange(argument.literal, {}).toGenerator();
        if (used != own && used != at::globalContext().defaultGenerator(used.device()))
          padding.push_back(i);
      }
    }
    return padding;
  }

  // A storage that the step never uses gets a slot too, so that a module's state comes back whole.
  int64_t slot_of(const at::Tensor& t) {
    const auto [known, is_new] = slots_.try_emplace(memory_of(t), std::ssize(code_.slots));
    if (is_new) {
      const auto size = static_cast<int64_t>(t.storage().nbytes()) / t.element_size();
      code_.slots.push_back({{size}, {1}, t.scalar_type(), known->second, t.device()});
      code_.inputs.push_back(known->second);
      unused_.push_back(tensor_on(t.storage(), t.scalar_type(), size, 1, 0));
    }
    TORCH_CHECK(code_.slots[known->second].dtype == t.scalar_type(),
                "save: a parameter views the step's memory as another dtype; leave it out");
    return known->second;
  }

  static json owner_of(const StepProgram::Target& target, const StepNames& names) {
    if (target.input >= 0) return {{"input", names.inputs[target.input]}};
    const at::Tensor leaf(target.leaf.lock());
    for (const auto& [name, t] : names.parameters) {
      if (t.is_set_to(leaf) || t.is_same(leaf)) return {{"parameter", name}};
    }
    TORCH_CHECK(false, "save: the step gives a gradient to a ",
                tensor_text(leaf.scalar_type(), leaf.sizes()),
                " tensor that has no name; add it to `parameters`");
  }

  // Every storage but those of the inputs becomes a constant, which has its values in the file.
  void store_state() {
    std::vector<int64_t> inputs;
    for (size_t i = 0; i < code_.inputs.size(); ++i) {
      const size_t used = step_->outside.size();
      const at::Tensor& whole = i < used ? step_->outside[i].whole() : unused_[i - used];
      const auto is_it = [&](const at::Tensor& copy) { return share_memory(copy, whole); };
      if (std::ranges::any_of(step_->copies, is_it)) {
        inputs.push_back(code_.inputs[i]);
        continue;
      }
      code_.constants.push_back({code_.inputs[i], constant_copy(whole)});
      state_.push_back(code_.inputs[i]);
    }
    code_.inputs = std::move(inputs);
  }

  const StepProgram* step_;
  Code code_;
  std::map<const c10::StorageImpl*, int64_t> slots_;
  std::vector<at::Tensor> unused_;
  std::vector<int64_t> state_;
};

// A replay's loops trust the program, so this checks all that its first run by libtorch will not.
class StepReader {
 public:
  StepReader(std::string where, const json& document, const Archive& archive,
             const Program::LoadOptions& options)
      : where_(std::move(where)),
        document_(&document),
        code_(decode_code(where_, document.at("program"), archive.buffers, options)) {}

  StepFile read(const OptionalGenerator& generator) && {
    const json& document = *document_;
    const std::vector<int64_t> input_slots = code_.inputs;
    for (const int64_t slot : input_slots) {
      const Slot& whole = code_.slots[slot];
      add_storage(slot, at::zeros(whole.sizes, at::device(whole.device).dtype(whole.dtype)));
    }
    for (const int64_t slot : document.at("state").get<std::vector<int64_t>>()) {
      const auto constant = std::ranges::find(code_.constants, slot, &Constant::slot);
      expect(constant != code_.constants.end(), "a part of its state has no values");
      add_storage(slot, constant->value);
      code_.inputs.push_back(slot);
      code_.constants.erase(constant);
    }
    check_calls();
    put_in_generators(generator);

    StepNames names{.results = document.at("results").get<std::vector<std::string>>()};
    std::vector<at::Tensor> copies;
    for (const json& input : document.at("inputs")) {
      names.inputs.push_back(input.at("name").get<std::string>());
      copies.push_back(tensor_at(input));
    }
    for (const json& parameter : document.at("parameters"))
      add_parameter(names, parameter.at("name").get<std::string>(), tensor_at(parameter));
    std::vector<StepProgram::Target> targets;
    for (const json& owner : document.at("gradients"))
      targets.push_back(target_of(owner, names, copies, targets.size()));
    StepReport report{.results = std::vector<at::Tensor>(names.results.size())};
    for (const json& name : document.at("costs")) report.costs[name.get<std::string>()];
    expect(code_.outputs.size() == 1 + targets.size() + report.size(),
           "its outputs and their names differ in number");

    const std::vector<bool> written = code_.written();
    std::vector<Outside> outside;
    for (const int64_t slot : code_.inputs) {
      std::vector<Holder> holders;
      for (const auto& [name, tensor] : names.parameters) {
        if (share_memory(tensor, storages_.at(slot))) holders.emplace_back(tensor);
      }
      outside.emplace_back(storages_.at(slot), std::move(holders), written[slot]);
    }
    std::vector<InputEffect> effects;
    for (const json& input : document.at("inputs"))
      effects.push_back({written[input.at("storage").get<int64_t>()]});
    return {{program_of(std::move(code_)), std::move(outside), std::move(copies),
             std::move(effects), std::move(targets), std::move(report)},
            std::move(names)};
  }

 private:
  void expect(bool holds, std::string_view problem) const {
    TORCH_CHECK(holds, where_, " is corrupt (", problem, "); save or copy it again");
  }

  void add_storage(int64_t slot, const at::Tensor& whole) {
    const Slot& form = code_.slots[slot];
    expect(
        form.memory == slot && form.strides == c10::DimVector{1} && form.device == whole.device(),
        "a storage is not a vector");
    storages_[slot] = whole;
  }

  bool fits(at::IntArrayRef sizes, at::IntArrayRef strides, int64_t offset, int64_t slot) const {
    const auto is_negative = [](int64_t number) { return number < 0; };
    if (sizes.size() != strides.size() || offset < 0 || std::ranges::any_of(sizes, is_negative) ||
        std::ranges::any_of(strides, is_negative))
      return false;
    if (std::ranges::count(sizes, 0) > 0) return true;
    // In floating point, which cannot overflow unnoticed.
    long double end = offset + 1.0L;
    for (size_t i = 0; i < sizes.size(); ++i) end += (sizes[i] - 1.0L) * strides[i];
    return end <= extent_of(code_.slots[slot].sizes, code_.slots[slot].strides);
  }

  void check_calls() const {
    for (const Constant& constant : code_.constants)
      expect(code_.slots[constant.slot].device == constant.value.device(), "its devices differ");
    for (const Instruction& call : code_.instructions) {
      expect(call.op.name != kExpect && call.op.name != kLoopTest, "a step has no such call");
      const OperatorTraits traits = traits_of(find_operator(where_, call.op));
      expect(!traits.changes_view && (call.pinned || !traits.random), "a step has no such call");
      if (call.op.name != "aten::as_strided") continue;
      expect(call.arguments[0].is_slot() && call.results[0].is_slot() &&
                 call.arguments[3].literal.isInt(),
             "a view is ill-formed");
      const int64_t base = call.arguments[0].slot;
      const Slot& view = code_.slots[call.results[0].slot];
      expect(view.memory == base && code_.slots[base].memory == base &&
                 view.dtype == code_.slots[base].dtype &&
                 fits(view.sizes, view.strides, call.arguments[3].literal.toInt(), base),
             "a view lies outside its storage");
    }
  }

  void put_in_generators(const OptionalGenerator& own) {
    const auto padding = document_->at("padding").get<std::set<size_t>>();
    std::unordered_map<at::Device, at::Generator> spares;
    for (size_t i = 0; i < code_.instructions.size(); ++i) {
      Instruction& call = code_.instructions[i];
      std::optional<at::Generator> standard = generator_of(code_, call);
      if (!standard) continue;
      const auto place = find_operator(where_, call.op).schema().argumentIndexWithName("generator");
      if (!place) continue;
      if (padding.contains(i)) {
        const std::lock_guard lock(standard->mutex());
        call.arguments[*place].literal =
            spares.try_emplace(standard->device(), standard->clone()).first->second;
      } else if (own && own->device() == standard->device()) {
        call.arguments[*place].literal = *own;
      }
    }
  }

  at::Tensor tensor_at(const json& layout) const {
    const auto slot = layout.at("storage").get<int64_t>();
    const auto sizes = layout.at("sizes").get<std::vector<int64_t>>();
    const auto strides = layout.at("strides").get<std::vector<int64_t>>();
    const auto offset = layout.at("offset").get<int64_t>();
    expect(storages_.contains(slot) && fits(sizes, strides, offset, slot),
           "a tensor lies outside its storage");
    const at::Tensor& whole = storages_.at(slot);
    return tensor_on(whole.storage(), whole.scalar_type(), sizes, strides, offset);
  }

  // Tied parameters come back as one tensor.
  static void add_parameter(StepNames& names, const std::string& name, at::Tensor tensor) {
    for (const auto& [other, known] : names.parameters) {
      if (known.is_set_to(tensor)) tensor = known;
    }
    names.parameters[name] = std::move(tensor);
  }

  StepProgram::Target target_of(const json& owner, const StepNames& names,
                                const std::vector<at::Tensor>& copies, size_t place) const {
    int64_t input = -1;
    at::Tensor of;
    if (owner.contains("input")) {
      input = std::ranges::find(names.inputs, owner.at("input").get<std::string>()) -
              names.inputs.begin();
      if (input < std::ssize(copies)) of = copies[input];
    } else if (const auto found = names.parameters.find(owner.at("parameter").get<std::string>());
               found != names.parameters.end()) {
      of = found->second;
    }
    expect(of.defined() && place + 1 < code_.outputs.size() &&
               torch::autograd::isDifferentiableType(of.scalar_type()),
           "a gradient has no owner");
    const Slot& gradient = code_.slots[code_.outputs[place + 1]];
    expect(of.sizes() == at::IntArrayRef(gradient.sizes) && of.scalar_type() == gradient.dtype,
           "a gradient does not fit its owner");
    if (input < 0) of.requires_grad_();
    return {WeakTensor(of.getIntrusivePtr()), input};
  }

  std::string where_;
  const json* document_;
  Code code_;
  std::map<int64_t, at::Tensor> storages_;
};

}  // namespace

void save_step(const std::filesystem::path& path, const StepProgram& step, const StepNames& names,
               const OptionalGenerator& own) {
  const ModesVisible no_modes(nullptr);
  save_archive("save", path, kStepFormat, StepWriter(step).write(names, own));
  // An error would cost the user what the sound steps have trained.
  if (const std::string failure = oldest_failure(); !failure.empty())
    emit_warning("save: a step failed a check: " + failure);
}

StepFile load_step(const std::filesystem::path& path, const Program::LoadOptions& options,
                   const OptionalGenerator& generator) {
  const ModesVisible no_modes(nullptr);
  const c10::InferenceMode usable_in_training(false);
  const Archive archive = load_archive("LoadedStep.load", path, kStepFormat, options.max_bytes);
  const std::string where = c10::str("LoadedStep.load: ", path);
  try {
    const json document = json::parse(archive.document);
    return StepReader(where, document, archive, options).read(generator);
  } catch (const json::exception& error) {
    TORCH_CHECK(false, where, " is corrupt (", printable(error.what()), "); save or copy it again");
  }
}

}  // namespace aleator::internal
