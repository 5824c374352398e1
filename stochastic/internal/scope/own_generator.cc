#include "aleator/stochastic/internal/scope/own_generator.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "aleator/dispatch/internal/operators.h"

namespace aleator::internal {
namespace {

// The overload that is this one with a generator added, as `rand.generator` is to `rand`.
std::optional<c10::OperatorHandle> overload_with_generator(const c10::FunctionSchema& schema) {
  const std::string& own = schema.overload_name();
  std::vector<std::string> names = {own.empty() ? "generator" : own + "_generator",
                                    "generator_" + own};
  if (const size_t gap = own.find('_'); gap != std::string::npos) {
    names.push_back(own.substr(0, gap) + "_generator" + own.substr(gap));
  }
  for (const std::string& name : names) {
    const auto op = c10::Dispatcher::singleton().findSchema({schema.name(), name});
    if (op && op->schema().arguments().size() == schema.arguments().size() + 1) return op;
  }
  return std::nullopt;
}

bool runs_on_host(const Call& call) {
  const c10::IValue* device = argument_named(call, "device");
  return device != nullptr && !device->isNone()
             ? device->toDevice().is_cpu()
             : std::ranges::all_of(tensors_in(call.arguments()), &at::Tensor::is_cpu);
}

}  // namespace

Values OwnGenerator::handle(const Call& call) {
  if (!traits_of(call.op()).sampler) return call.run();
  // Such as a shuffle of the data, beside a model on a device.
  if (!generator_->device().is_cpu() && runs_on_host(call)) return call.run();
  Values arguments = call.arguments().vec();
  if (const std::optional<int> place = call.schema().argumentIndexWithName("generator")) {
    if (arguments[*place].isNone()) arguments[*place] = *generator_;
    return call.run(std::move(arguments));
  }
  const std::optional<c10::OperatorHandle> op = overload_with_generator(call.schema());
  TORCH_CHECK(op, call.name(),
              ": this torch cannot give it the graph's generator; make the graph without ",
              "one, and seed with manual_seed");
  arguments.emplace(arguments.begin() + *op->schema().argumentIndexWithName("generator"),
                    *generator_);
  return Call(*op, arguments).run();
}

}  // namespace aleator::internal
