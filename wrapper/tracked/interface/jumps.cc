#include "aleator/wrapper/tracked/interface/jumps.h"

#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/torch_internals.h"

namespace aleator::internal {

void note_jump(std::string_view operation, c10::ArrayRef<at::Tensor> operands,
               Dependence& dependence, bool is_read) {
  if (!dependence.varies() || IgnoreJumps::is_on()) return;
  // A mask is the same under no_grad as outside it, so a draw's jump there is not meant to be lost.
  const bool has_grad_mode = at::GradMode::is_enabled();
  const auto counts = [&](const at::Tensor& operand) {
    return has_grad_mode || (!is_read && !in_custom_forward() && dependence_of(operand).varies());
  };
  auto jump = c10::make_intrusive<Jump>();
  for (const at::Tensor& operand : operands) {
    const at::Tensor& physical = physical_of(operand);
    jump->has_tangent |= physical._fw_grad(0).defined();
    if (!physical.requires_grad() || !counts(operand)) continue;
    if (NodePtr node = torch::autograd::impl::gradient_edge(physical).function)
      jump->operands.push_back(std::move(node));
  }
  if (jump->operands.empty() && !jump->has_tangent) return;
  const std::optional<std::string> line = host.user_line();
  // C++, which has no line, cannot tell no_grad from a custom Function, whose backward is trusted.
  if (!line || (line->empty() && !has_grad_mode && !jump->has_tangent)) return;
  jump->is_read = is_read;
  // An owner remembers the unions of its sets, which keeps a long chain of jumps linear.
  const std::shared_ptr<SourceFamily> owner =
      dependence.has_owner() ? newest_source(dependence.sources()).owner : nullptr;
  const size_t index = owner ? static_cast<SourceOwner&>(*owner).next_jump() : 0;
  dependence.add_jumps(make_source(
      std::move(jump), c10::str(operation, line->empty() ? "" : " at ", *line), owner, index));
}

void note_kink(Dependence& dependence) {
  Continuity& continuity = dependence.continuity();
  if (!continuity.varies || (continuity.has_ties && continuity.is_kinked) || IgnoreJumps::is_on() ||
      !host.user_line())
    return;
  continuity.has_ties = continuity.is_kinked = true;
}

void pass_black_box(std::string_view operation, c10::ArrayRef<at::Tensor> operands,
                    const at::Tensor& result, Dependence& dependence) {
  const bool varies = dependence.varies() && result.is_floating_point();
  note_jump(operation, operands, dependence);
  dependence.cut();
  dependence.continuity().varies = varies;
}

void report_read(std::string_view operation, c10::ArrayRef<at::Tensor> operands) {
  if (on_read != nullptr) std::ranges::for_each(operands, on_read);
  Dependence dependence;
  for (const at::Tensor& operand : operands) dependence.add(dependence_of(operand));
  if (!dependence.has_owner()) return;
  const SourceSet before = dependence.jumps();
  note_jump(operation, operands, dependence, /*is_read=*/true);
  // With no jump to stand for it, the loss of the path is meant.
  if (dependence.varies() && dependence.jumps() == before && at::GradMode::is_enabled())
    dependence.cut();
  dependence.report_read();
}

}  // namespace aleator::internal
