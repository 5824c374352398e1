// The loops of a nest: their order, the one that goes in vectors, and their share for each thread.
#pragma once

#include "aleator/dispatch/program/internal/fusion/nests.h"

namespace aleator::internal {

struct LoopOrder {
  // One dimension of the domain, or several that continue each other in all the arrays.
  struct Axis {
    int64_t size;
    // The innermost of those, whose strides it has.
    size_t dim;
    bool is_reduced;
  };

  // `in_memory` are the arrays that the nest loads or stores.
  LoopOrder(const Nest& nest, c10::ArrayRef<const Layout*> in_memory, int64_t vector_bytes);

  int64_t trips(size_t axis) const;
  // The last vector of an axis starts early, and so overlaps the one before, if that fills it.
  bool overlaps() const { return lanes > 1 && axes[vector_axis].size % lanes != 0; }

  // Outermost first. The reduced ones are last.
  std::vector<Axis> axes;
  size_t vector_axis = 0;
  int64_t lanes = 1;
  // Of a lane of a mask.
  int64_t mask_bytes = 4;
  // The parts into which threads split the outermost axis. It depends only on the nest, so a sum
  // has the same rounding on any number of threads.
  int64_t chunks = 1;
  // The tasks before which the innermost loop is split. A long chain of instructions would fill the
  // processor's window, and leave nothing to do while each waits for the one before. So each part
  // of the chain runs on a *tile* of vectors, two at a time, before the next part does.
  std::vector<size_t> splits;
  static constexpr int64_t kTile = 16;
};

}  // namespace aleator::internal
