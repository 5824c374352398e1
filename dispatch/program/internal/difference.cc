#include "aleator/dispatch/program/internal/difference.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <bit>

#include "aleator/dispatch/files/internal/archive.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/trace/internal/literal.h"

namespace aleator::internal {
namespace {

template <class... Parts>
uint64_t hash_of(const Parts&... parts) {
  return absl::Hash<std::tuple<const Parts&...>>()(std::tie(parts...));
}

uint64_t literal_hash(const c10::IValue& value) {
  if (value.isDouble()) return hash_of(std::bit_cast<uint64_t>(value.toDouble()), 'f');
  if (value.isInt()) return hash_of(value.toInt());
  // Each recording has its own generator for padding.
  if (value.isGenerator() || value.isNone()) return 0;
  if (!value.isList()) return hash_of(literal_text(value));
  uint64_t hash = 1;
  for (const c10::IValue& item : value.toListRef()) hash = hash_of(hash, literal_hash(item));
  return hash;
}

class Hashes {
 public:
  struct Effect {
    uint64_t call;
    // The shapes of its results, and the values that it read.
    uint64_t outcome;
  };

  explicit Hashes(const IdentifiedCode& identified)
      : code_(identified.code), contents_(code_->slots.size()), layouts_(code_->slots.size()) {
    for (size_t i = 0; i < code_->inputs.size(); ++i)
      contents_[code_->inputs[i]] = identified.inputs[i];
    for (const auto& [slot, value] : code_->constants) {
      contents_[slot] = hash_of(bytes_of(constant_bytes(value)), value.scalar_type());
      constants_[slot] = value;
    }
    for (const Instruction& call : code_->instructions) add(call);
    for (const int64_t output : code_->outputs) results = hash_of(results, value_in(output));
    const std::vector<bool> written = code_->written();
    for (const int64_t input : code_->inputs) results += written[input] ? contents_[input] : 0;
  }

  // The first call that the other code lacks, in words; or "nothing".
  std::string first_missing_from(const Hashes& other) const {
    const absl::flat_hash_set<uint64_t> known(other.calls_.begin(), other.calls_.end());
    for (size_t i = 0; i < calls_.size(); ++i) {
      if (calls_[i] != 0 && !known.contains(calls_[i])) return text_of(code_->instructions[i]);
    }
    return "nothing";
  }

  // Of the pinned calls, in order.
  std::vector<Effect> effects;
  // Of the outputs, and of what it leaves in its inputs.
  uint64_t results = 0;

 private:
  uint64_t value_in(int64_t slot) const {
    return hash_of(contents_[code_->slots[slot].memory], layouts_[slot]);
  }

  uint64_t hash(const std::vector<Operand>& operands, bool as_results) const {
    uint64_t all = operands.size();
    for (const Operand& operand : operands) {
      uint64_t one = literal_hash(operand.literal);
      if (operand.is_slot() && as_results) {
        for (const int64_t size : code_->slots[operand.slot].sizes) one = hash_of(one, size);
      } else if (operand.is_slot()) {
        one = value_in(operand.slot);
      }
      all = hash_of(all, one, hash(operand.items, as_results));
    }
    return all;
  }

  void add(const Instruction& call) {
    if (call.op.name == "aten::as_strided") {
      layouts_[call.results[0].slot] =
          hash_of(literal_hash(call.arguments[1].literal), literal_hash(call.arguments[2].literal),
                  call.arguments[3].literal.toInt());
      return calls_.push_back(0);
    }
    // Equal random calls give different numbers.
    const uint64_t own = hash_of(call.op.name, call.op.overload_name, hash(call.arguments, false),
                                 call.pinned ? effects.size() + 1 : 0);
    calls_.push_back(own);
    if (call.pinned) effects.push_back({own, hash(call.results, true)});
    int place = 0;
    for_each_slot(call.results, [&](int64_t slot) { contents_[slot] = hash_of(own, ++place); });
    for (const int64_t memory : call.writes) contents_[memory] = hash_of(own, ++place);
  }

  std::string text_of(const Operand& operand) const {
    if (!operand.items.empty()) return "[...]";
    if (!operand.is_slot())
      return operand.literal.isGenerator() ? "generator" : literal_text(operand.literal);
    const Slot& slot = code_->slots[operand.slot];
    const auto constant = constants_.find(slot.memory);
    if (constant != constants_.end() && constant->second.numel() == 1)
      return literal_text(constant->second.item());
    return tensor_text(slot.dtype, slot.sizes);
  }

  std::string text_of(const Instruction& call) const {
    const auto append = [&](std::string* out, const Operand& one) { *out += text_of(one); };
    return absl::StrCat(call.op.name, "(", absl::StrJoin(call.arguments, ", ", append), ")");
  }

  const Code* code_;
  absl::flat_hash_map<int64_t, at::Tensor> constants_;
  // By memory, and by slot.
  std::vector<uint64_t> contents_;
  std::vector<uint64_t> layouts_;
  // By instruction; 0 for a view.
  std::vector<uint64_t> calls_;
};

}  // namespace

Difference difference_between(const IdentifiedCode& older, const IdentifiedCode& newer) {
  const Hashes before(older);
  const Hashes now(newer);
  bool is_same = before.effects.size() == now.effects.size() && before.results == now.results;
  for (size_t i = 0; i < std::min(before.effects.size(), now.effects.size()); ++i) {
    if (before.effects[i].call != now.effects[i].call) {
      is_same = false;
      break;
    }
    if (before.effects[i].outcome != now.effects[i].outcome) return {.took_another_path = true};
  }
  if (is_same) return {};
  const std::string gone = before.first_missing_from(now);
  const std::string added = now.first_missing_from(before);
  if (gone != added) return {absl::StrCat("it calls ", added, " where it called ", gone)};
  return {gone == "nothing" ? "it takes its calls or its results in another order"
                            : absl::StrCat(added, " reads another tensor")};
}

}  // namespace aleator::internal
