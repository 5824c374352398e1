// Lets a mode that checks values pass over the samples that count for nothing.
#pragma once

#include "aleator/dispatch/internal/hidden_samples.h"

namespace aleator {

// Returns the boolean tensor `holds`, and also true in each sample that a mask hides just now.
inline at::Tensor or_masked(at::Tensor holds) {
  return internal::HiddenSamples::excusing(std::move(holds));
}

}  // namespace aleator
