// Credit assignment: what each draw's score is multiplied by. See Note [Objective].
#pragma once

#include "aleator/stochastic/internal/objective/objective.h"

namespace aleator::internal {

// None of it has a gradient but the corrections.
struct Terms {
  const DrawRecord& draw;
  // The costs downstream of the draw, added up: one total for each of these leaves. Along the
  // draw's `time`, they are the costs to go. A reshaped draw has none.
  c10::ArrayRef<ScoreSums::Leaf> leaves;
  c10::SmallVector<PlatedScalar, 1> downstream;
  // Undefined for none.
  PlatedScalar baseline;
  // Only their gradients count.
  c10::SmallVector<at::Tensor, 1> corrections;
};

// Estimators learn from this, so call it once, after `Objective::checked`.
void assign_credit(const Objective& objective, c10::function_ref<void(const Terms&)> visit);

// The downstream costs of one scored draw less its baseline, or what its rule gives, before any
// weight of its own.
at::Tensor advantage_of(const Objective& objective, size_t draw);

}  // namespace aleator::internal
