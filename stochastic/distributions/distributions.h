// Every distribution, without the graph or the hook.
#pragma once

#include "aleator/stochastic/distributions/bernoulli.h"
#include "aleator/stochastic/distributions/categorical.h"
#include "aleator/stochastic/distributions/kl_divergence.h"
#include "aleator/stochastic/distributions/normal.h"
#include "aleator/stochastic/distributions/one_hot_categorical.h"
#include "aleator/stochastic/distributions/validation.h"
