// Dead-code removal, and the merging of duplicates.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <numeric>
#include <ranges>

#include "aleator/dispatch/files/internal/archive.h"
#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/trace/internal/literal.h"

namespace aleator::internal {
namespace {

// The keys of two hash maps, which compare them in full after a hash matches.

struct ConstantKey {
  at::Tensor value;
  at::Tensor bytes;

  friend bool operator==(const ConstantKey& a, const ConstantKey& b) {
    return a.value.dtype() == b.value.dtype() && a.value.device() == b.value.device() &&
           a.value.sizes() == b.value.sizes() && a.value.strides() == b.value.strides() &&
           bytes_of(a.bytes) == bytes_of(b.bytes);
  }
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const ConstantKey& key) {
    return Hash::combine(std::move(hash), bytes_of(key.bytes));
  }
};

bool same_operand(const Operand& a, const Operand& b) {
  return a.slot == b.slot && std::ranges::equal(a.items, b.items, same_operand) &&
         same_literal(a.literal, b.literal);
}

struct CallKey {
  const Instruction* call;

  friend bool operator==(const CallKey& a, const CallKey& b) {
    return a.call->op == b.call->op && a.call->no_grad == b.call->no_grad &&
           std::ranges::equal(a.call->arguments, b.call->arguments, same_operand);
  }
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const CallKey& key) {
    for_each_slot(key.call->arguments,
                  [&](int64_t slot) { hash = Hash::combine(std::move(hash), slot); });
    for (const Operand& argument : key.call->arguments) {
      hash = Hash::combine(std::move(hash), literal_text(argument.literal));
    }
    return Hash::combine(std::move(hash), key.call->op.name);
  }
};

std::vector<int64_t> result_slots(const Instruction& instruction) {
  std::vector<int64_t> slots;
  for_each_slot(instruction.results, [&](int64_t slot) { slots.push_back(slot); });
  return slots;
}

class Merger {
 public:
  explicit Merger(Code& code)
      : code_(&code),
        written_(code.written()),
        escaping_(code.escaping()),
        new_names_(code.slots.size()) {
    std::iota(new_names_.begin(), new_names_.end(), 0);
  }

  void merge_constants() {
    absl::flat_hash_map<ConstantKey, int64_t> seen;
    std::erase_if(code_->constants, [&](const Constant& constant) {
      if (!is_replaceable(constant.slot)) return false;
      const auto [first, is_new] =
          seen.try_emplace({constant.value, constant_bytes(constant.value)}, constant.slot);
      new_names_[constant.slot] = first->second;
      return !is_new;
    });
  }

  void merge_calls() {
    absl::flat_hash_set<CallKey> seen;
    std::vector<Instruction> kept;
    kept.reserve(code_->instructions.size());  // The keys point into it.
    for (Instruction& original : code_->instructions) {
      Instruction& instruction = kept.emplace_back(std::move(original));
      const bool mergeable = is_mergeable(instruction);
      for_each_slot(instruction.arguments, [&](int64_t& slot) { slot = new_names_[slot]; });
      if (!mergeable) continue;
      const auto [first, is_new] = seen.insert({&instruction});
      if (!is_new && stand_in(result_slots(*first->call), result_slots(instruction)))
        kept.pop_back();
    }
    code_->instructions = std::move(kept);
    // A view of a tensor that was merged away now lies in the other's memory.
    for (Slot& slot : code_->slots) slot.memory = code_->slots[new_names_[slot.memory]].memory;
  }

 private:
  // An output stays apart too, because the caller may write to it.
  bool is_replaceable(int64_t slot) const {
    const int64_t memory = code_->slots[slot].memory;
    return !written_[memory] && !escaping_[memory];
  }

  bool is_mergeable(const Instruction& instruction) const {
    bool mergeable = !instruction.pinned && instruction.writes.empty();
    for_each_slot(instruction.arguments,
                  [&](int64_t slot) { mergeable &= !written_[code_->slots[slot].memory]; });
    for_each_slot(instruction.results, [&](int64_t slot) { mergeable &= is_replaceable(slot); });
    return mergeable;
  }

  // Equal calls can differ in dtype, if autocast was on for one.
  bool stand_in(const std::vector<int64_t>& first, const std::vector<int64_t>& second) {
    const auto dtype = [&](int64_t slot) { return code_->slots[slot].dtype; };
    if (!std::ranges::equal(first, second, {}, dtype, dtype)) return false;
    for (size_t i = 0; i < first.size(); ++i) new_names_[second[i]] = first[i];
    return true;
  }

  Code* code_;
  std::vector<bool> written_;
  std::vector<bool> escaping_;
  std::vector<int64_t> new_names_;
};

}  // namespace

Code merge_duplicates(Code code) {
  Merger merger(code);
  merger.merge_constants();
  merger.merge_calls();
  return code;
}

Code remove_dead_code(Code code, bool (*is_needed)(const Code&, const Instruction&)) {
  // A write counts if anything later reads the memory, through any alias; the caller reads last.
  std::vector<bool> live(code.slots.size());
  std::vector<bool> read(code.slots.size());
  const auto use = [&](int64_t slot) { live[slot] = read[code.slots[slot].memory] = true; };
  std::ranges::for_each(code.inputs, use);
  std::ranges::for_each(code.outputs, use);

  std::vector<Instruction> kept;
  for (Instruction& instruction : std::views::reverse(code.instructions)) {
    bool needed = instruction.pinned;
    for_each_slot(instruction.results, [&](int64_t slot) { needed |= live[slot]; });
    for (const int64_t memory : instruction.writes) needed |= read[memory];
    if (!needed && (is_needed == nullptr || !is_needed(code, instruction))) continue;
    for_each_slot(instruction.arguments, use);
    kept.push_back(std::move(instruction));
  }
  code.instructions.assign(std::make_move_iterator(kept.rbegin()),
                           std::make_move_iterator(kept.rend()));
  std::erase_if(code.constants, [&](const Constant& constant) { return !live[constant.slot]; });
  return code;
}

}  // namespace aleator::internal
