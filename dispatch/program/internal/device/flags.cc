#include "aleator/dispatch/program/internal/device/flags.h"

#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/device/emitter.h"

namespace aleator::internal {
namespace {

class FlagPass {
 public:
  explicit FlagPass(const Code& code) : result_{code}, written_(code.written()) {
    result_.code.instructions.clear();
  }

  void add(Instruction call) {
    if (is_boolean_guard(call)) return add_flag(call);
    if (reads_device(code(), call)) {
      read_flags();
    } else if (!unread_.empty() && any_on_device(code(), call.arguments)) {
      make_harmless(call);
    }
    code().instructions.push_back(std::move(call));
  }

  FlaggedCode finish() && {
    if (!unread_.empty()) {
      const int64_t flags = stacked(unread_);
      code().outputs.insert(code().outputs.end(), {flags, all_of(flags)});
    }
    return std::move(result_);
  }

 private:
  Code& code() { return result_.code; }

  bool is_boolean_guard(const Instruction& call) {
    if (call.op.name != "aten::_local_scalar_dense") return false;
    const Slot& read = code().slots[call.arguments[0].slot];
    return !read.device.is_cpu() && read.dtype == at::kBool &&
           (unread_.empty() || read.device == code().slots[unread_[0]].device);
  }

  int64_t all_of(int64_t slot) {
    return emit(code(), {"aten::all", ""}, {{.slot = slot}}, slot, at::kBool, c10::DimVector());
  }

  int64_t stacked(c10::ArrayRef<int64_t> flags) {
    Operand list;
    for (const int64_t flag : flags) list.items.push_back({.slot = flag});
    return emit(code(), {"aten::stack", ""}, {list, {.literal = 0}}, flags[0], at::kBool,
                c10::DimVector{std::ssize(flags)});
  }

  void add_flag(const Instruction& guard) {
    int64_t flag = guard.arguments[0].slot;
    const Slot read = code().slots[flag];
    const bool is_written_later = read.memory < std::ssize(written_) && written_[read.memory];
    if (!read.sizes.empty() || is_written_later) flag = all_of(flag);
    if (!guard.results[0].literal.toScalar().toBool())
      flag = emit(code(), {"aten::logical_not", ""}, {{.slot = flag}}, flag);
    unread_.push_back(flag);
    to_join_.push_back(flag);
    result_.complaints.push_back(guard.complaint);
  }

  // The slot that says whether all the unread flags are up.
  int64_t passed() {
    if (to_join_.size() > 1) to_join_ = {all_of(stacked(to_join_))};
    return to_join_[0];
  }

  void read_flags() {
    if (unread_.empty()) return;
    Instruction guard{.op = {"aten::_local_scalar_dense", ""},
                      .arguments = {{.slot = passed()}},
                      .results = {{.literal = true}},
                      .pinned = true};
    code().instructions.push_back(std::move(guard));
    unread_.clear();
    to_join_.clear();
    result_.complaints.clear();
  }

  void make_harmless(Instruction& call) {
    if (call.op.name == "aten::as_strided") return;
    const OperatorTraits traits = traits_of(find_operator("compile", call.op));
    const bool takes_probabilities = traits.takes_parameters || traits.asserts;
    if (!takes_probabilities && !may_throw(code(), call)) return;
    const at::Device device = code().slots[unread_[0]].device;
    for_each_slot(call.arguments, [&](int64_t& slot) {
      const Slot given = code().slots[slot];
      const bool is_index = given.dtype == at::kLong || given.dtype == at::kInt;
      if (given.device != device || std::ranges::count(call.writes, given.memory) > 0 ||
          !(takes_probabilities || is_index))
        return;
      const c10::IValue harmless = takes_probabilities;
      slot = emit(code(), {"aten::where", "ScalarOther"},
                  {{.slot = passed()}, {.slot = slot}, {.literal = harmless}}, slot);
    });
  }

  FlaggedCode result_;
  std::vector<bool> written_;
  std::vector<int64_t> unread_;
  // The last result of `passed`, and the flags since.
  std::vector<int64_t> to_join_;
};

}  // namespace

FlaggedCode guards_as_flags(const Code& code) {
  FlagPass pass(code);
  for (const Instruction& call : code.instructions) pass.add(call);
  return std::move(pass).finish();
}

}  // namespace aleator::internal
