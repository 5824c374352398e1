#include "aleator/stochastic/internal/record/graph_state.h"

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/record/draw_handle.h"

namespace aleator::internal {
namespace {

// The first handler of every site inside a checkpoint, and the only one of its repeat.
class Checkpointed final : public Handler {
 public:
  at::Tensor handle(const Site& site) override {
    Checkpoints& checkpoints = site.state().graph->owner->checkpoints();
    const OutsideCheckpoint outside;
    if (site.is_drawn()) return checkpoints.draw_once(site.name(), [&] { return site.run(); });
    return checkpoints.is_repeating() ? site.value() : site.run();
  }
};

}  // namespace

const char* operation_of(const SiteState& site) {
  if (site.kind == SiteKind::kEvidence) return site.distribution != nullptr ? "observe" : "factor";
  return site.kind == SiteKind::kDraw    ? "sample"
         : site.kind == SiteKind::kGiven ? "score"
         : site.kind == SiteKind::kCost  ? "add_cost"
                                         : "add_loss";
}

GraphState::~GraphState() {
  if (owner) owner->end();
  for (const std::weak_ptr<DrawHandle>& handle : handles) {
    if (const std::shared_ptr<DrawHandle> living = handle.lock()) living->drop_density();
  }
}

at::Tensor GraphState::submit(SiteState site) {
  site.graph = this;
  // A repeat may come on a device's thread, while this graph's `backward` waits for it.
  if (owner->checkpoints().is_repeating()) return Checkpointed().handle(Site(std::move(site)));
  const DrawOwner::Use use(*owner, operation_of(site), /*at_work=*/false);
  check_sound();
  if (!use.is_outermost() || !owner->checkpoints().expect_repeat()) return run(std::move(site));
  return Checkpointed().handle(Site(std::move(site)));
}

at::Tensor GraphState::run(SiteState site) {
  TORCH_CHECK(!is_being_read, call_named(operation_of(site), site.name),
              ": the graph is being differentiated; make all draws and add all costs before "
              "surrogate() or backward()");
  std::erase_if(stale_noise, [](const auto& noise) { return noise.expired(); });
  if (!stale_noise.empty())
    owner->report({&kNoiseAfterScope, call_named(operation_of(site), site.name)});
  site.graph = this;
  return Site(std::move(site)).run();
}

std::shared_ptr<HandlerNode> GraphState::push(std::shared_ptr<Handler> handler) {
  if (owner->checkpoints().is_repeating()) return nullptr;
  const DrawOwner::Use use(*owner, "handle");
  TORCH_CHECK(handlers != nullptr,
              "handle: the graph is in the middle of a draw; switch handlers on in the model");
  TORCH_CHECK(
      !use.is_outermost() || !owner->checkpoints().expect_repeat() || handler->only_changes_sites(),
      "handle: a checkpoint's second run would show this handler no site; switch it on "
      "outside the checkpoint");
  return handlers = std::make_shared<HandlerNode>(HandlerNode{std::move(handler), handlers});
}

std::shared_ptr<HandlerNode> GraphState::push_outermost(std::shared_ptr<Handler> handler,
                                                        std::string_view operation) {
  const DrawOwner::Use use(*owner, operation);
  TORCH_CHECK(handlers != nullptr, operation,
              ": the graph is in the middle of a draw; call it from the model");
  // Guards hold the nodes before the recorder's, so that one stays in its place and changes hands.
  std::shared_ptr<HandlerNode> last = handlers;
  while (last->outer != nullptr) last = last->outer;
  last->outer = std::make_shared<HandlerNode>(HandlerNode{std::move(last->handler)});
  last->handler = std::move(handler);
  return last;
}

void GraphState::remove(HandlerNode& node) {
  node.handler.reset();
  while (handlers != nullptr && handlers->handler == nullptr) handlers = handlers->outer;
}

PlateSet GraphState::plates_of_draws() const {
  PlateSet plates;
  for (const HandlerNode* node = handlers.get(); node != nullptr; node = node->outer.get()) {
    if (node->handler)
      plates.add_newest(PlateSet().with_new(node->handler->plates(), "sample"), "sample");
  }
  return plates;
}

void GraphState::check_own(const Dependence& dependence, std::string_view operation,
                           const std::string& name) const {
  for_each_owner(dependence.sources(), [&](const Source& source) {
    TORCH_CHECK(source.owner == owner, call_named(operation, name), ": depends on the draw '",
                source.label, "' of another graph, which this one cannot credit; make both in ",
                "one graph, or carry the earlier value over as data, with unwrap(value).detach()");
  });
}

void GraphState::note_cleared(std::string_view role, const std::string& name, const at::Tensor& t) {
  if (physical_of(t).requires_grad() && !known_finite(t))
    cleared.emplace_back(call_named(role, name), physical_of(t));
}

at::Tensor GraphState::apply_mask(const Site& site, const at::Tensor& t, Dependence& dependence) {
  const at::Tensor& mask = site.mask();
  if (!mask.defined()) return t;
  const char* role = site.kind() == SiteKind::kCost   ? "the cost"
                     : site.kind() == SiteKind::kLoss ? "the loss"
                                                      : "the evidence";
  for (const Plate& plate : with_contexts(plates_of(mask))) {
    TORCH_CHECK(!plate.ordered() || with_contexts(plates_of(t)).contains(plate),
                call_named(operation_of(site.state()), site.name()),
                ": the mask has the ordered plate ", plate, ", which ", role,
                " lacks; add it outside the mask to count it once, or expand() it along that plate "
                "to count it at each step",
                plate_table({{role, t}, {"the mask", mask}}));
  }
  dependence.add(dependence_of(mask));
  note_cleared(role, site.name(), t);
  return masked(t, without_dependence(mask));
}

}  // namespace aleator::internal
