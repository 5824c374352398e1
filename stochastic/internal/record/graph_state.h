// What stands behind a `Graph`: its record, and the stack of handlers through which sites reach it.
//
//   model -> checkpoints -> the program's handlers, innermost first -> the recorder
#pragma once

#include "aleator/stochastic/internal/record/record.h"

namespace aleator::internal {

struct DrawHandle;

struct GraphState : GraphContext, Record {
  GraphState() = default;
  ~GraphState();
  GraphState(const GraphState&) = delete;
  GraphState& operator=(const GraphState&) = delete;

  // Sends a call of the model through the handlers.
  at::Tensor submit(SiteState site);
  // The same, for a site that no checkpoint needs to be told of.
  at::Tensor run(SiteState site);
  // Null while a checkpoint repeats the code, when no site would reach the handler.
  std::shared_ptr<HandlerNode> push(std::shared_ptr<Handler> handler);
  // Puts a handler just before the recorder, where it sees what all the others have made of a site.
  std::shared_ptr<HandlerNode> push_outermost(std::shared_ptr<Handler> handler,
                                              std::string_view operation);
  void remove(HandlerNode& node);
  // A draw is made for each index of these, whatever its parameters: the particles, and the masks'.
  PlateSet plates_of_draws() const;

  // These throw if a handler has failed to finish; and if a draw of another graph is among the
  // sources.
  void check_sound() const { TORCH_CHECK(failure.empty(), failure); }

  void check_own(const Dependence& dependence, std::string_view operation,
                 const std::string& name) const;
  // Some values of `t` are about to be cleared. `role` is as in "the cost".
  void note_cleared(std::string_view role, const std::string& name, const at::Tensor& t);
  // `t`, with 0 where the site's mask does not hold. It adds the mask's dependence.
  at::Tensor apply_mask(const Site& site, const at::Tensor& t, Dependence& dependence);

  // See Note [Deferred checks]. None if each check is read at once.
  std::optional<uint64_t> defers_since;
  // While true, an objective refers to the record, which must not grow.
  bool is_being_read = false;
  // What a handler's `finish` threw in a destructor.
  std::string failure;
  // What `plate_of` gave for draws of one sample.
  std::map<size_t, Plate> single_plates;
  std::vector<std::weak_ptr<DrawHandle>> handles;
  // Tensors whose noise was drawn again by a scope that has ended.
  std::vector<c10::weak_intrusive_ptr<c10::TensorImpl>> stale_noise;
  // Whether a scope has drawn noise that all the particles share.
  bool particles_share_noise = false;
};

// Keeps a handler just before the recorder for as long as it lives.
class [[nodiscard]] Outermost {
 public:
  Outermost(GraphState& graph, Handler& handler, std::string_view operation)
      : graph_(&graph),
        node_(graph.push_outermost({std::shared_ptr<void>(), &handler}, operation)) {}
  ~Outermost() { graph_->remove(*node_); }
  Outermost(const Outermost&) = delete;
  Outermost& operator=(const Outermost&) = delete;

 private:
  GraphState* graph_;
  std::shared_ptr<HandlerNode> node_;
};

// The method of `Graph` that makes such a site.
const char* operation_of(const SiteState& site);

}  // namespace aleator::internal
