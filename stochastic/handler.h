// The interface by which code sees and changes what a model tells a graph.
#pragma once

#include <vector>

#include "aleator/wrapper/tracked/plate.h"

namespace aleator {

class Site;

// Sees each site of a graph before it is recorded: a draw, a given draw, evidence or a cost. This
// one halves every cost:
//
//   class Halve final : public Handler {
//    public:
//     at::Tensor handle(const Site& site) override {
//       return site.kind() == SiteKind::kCost ? site.with_value(site.value() / 2).run() :
//       site.run();
//     }
//   };
//
//   const Graph::Guard halved = graph.handle(std::make_shared<Halve>());
//
// A site goes to the innermost handler first, then outwards, and last into the graph's record. What
// a handler itself tells the graph goes only to the handlers outside it.
class Handler {
 public:
  virtual ~Handler() = default;

  // Returns what the model gets for `site`. That is usually the result of `Site::run`, on the site
  // or on a changed copy. Without that call nothing is recorded, and no handler outside is asked.
  virtual at::Tensor handle(const Site& site) = 0;

  // Is called when the handler is switched off, unless an exception is on its way. It may throw.
  virtual void finish() {}

  // Returns the plates that it adds to every draw. A graph's scope, which draws before it has a
  // site, asks for them.
  virtual std::vector<Plate> plates() const { return {}; }

  // Returns whether the model learns nothing from the handler but what its sites return. Only then
  // may it be switched on inside a checkpoint, whose second run shows it no site.
  virtual bool only_changes_sites() const { return false; }
};

}  // namespace aleator
