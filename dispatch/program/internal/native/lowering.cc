#include "aleator/dispatch/program/internal/native/lowering.h"

#include <absl/strings/str_split.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/native/rules.h"

namespace aleator::internal {
namespace {

bool run_rule(Lowering& op) {
  using Table = absl::flat_hash_map<std::string, decltype(LoweringRule::run)>;
  static const Table* const table = [] {
    auto* made = new Table();
    for (const auto& rules : {elementwise_rules(), reduction_rules(), indexing_rules()}) {
      for (const LoweringRule& rule : rules) {
        for (const absl::string_view name : absl::StrSplit(std::string(rule.names), ' '))
          made->emplace(name, rule.run);
      }
    }
    return made;
  }();
  bool suits = is_built_in(op.call.op.name) && op.fits(Formula::Cost::kCheap) &&
               (op.result_slot() >= 0 || op.name() == "_local_scalar_dense");
  const auto check = [&](int64_t slot) { suits = suits && op.memories.suits_loops(slot); };
  for_each_slot(op.call.arguments, check);
  for_each_slot(op.call.results, check);
  if (!suits) return false;
  const auto found = table->find(absl::string_view(op.name().data(), op.name().size()));
  return found != table->end() ? found->second(op) : lower_formula(op);
}

void add_call(const Instruction& call, Builder& builder, Memories& memories) {
  Task task{.kind = Task::Kind::kCall, .call = &call};
  const auto add = [&](const View& view) { task.arrays.push_back(builder.array_of(view)); };
  for_each_slot(call.results, [&](int64_t slot) {
    memories.define_blank(slot);
    add(memories.exact(slot));
  });
  for (const int64_t memory : call.writes) add(memories.writable(memory));
  task.written = static_cast<int32_t>(task.arrays.size());
  for_each_slot(call.arguments, [&](int64_t slot) { add(memories.exact(slot)); });
  builder.add(std::move(task));
}

}  // namespace

Schedule lower(const Code& code, const std::vector<at::Tensor>& inputs, const Noise& noise,
               const Limits& limits) {
  Schedule schedule;
  Builder builder(schedule);
  Memories memories(code, inputs, builder);
  for (const Instruction& call : code.instructions) {
    host.check_interrupt();
    if (call.op.name == "aten::as_strided") {
      memories.define_view(call.results[0].slot, call.arguments[0].slot,
                           call.arguments[3].literal.toInt());
    } else if (call.op.name == "aten::empty") {
      for_each_slot(call.results, [&](int64_t slot) { memories.define_blank(slot); });
    } else if (Lowering op(code, call, builder, memories, noise, limits); !run_rule(op)) {
      add_call(call, builder, memories);
    }
  }
  builder.close_keys();
  for (const int64_t slot : code.outputs)
    schedule.outputs.push_back(builder.array_of(memories.exact(slot)));
  schedule.remove_dead_tasks();
  return schedule;
}

}  // namespace aleator::internal
