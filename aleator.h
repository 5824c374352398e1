// All of Aleator's public interface but fast kernels, which are slow to compile: for those, include
// aleator/dispatch/fast_kernel.h. Nothing in `aleator::internal` is public.
#pragma once

#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/program/float64_backend.h"
#include "aleator/dispatch/program/program.h"
#include "aleator/dispatch/program/verify.h"
#include "aleator/dispatch/trace/trace.h"
#include "aleator/dispatch/wrapper.h"
#include "aleator/stochastic/checker.h"
#include "aleator/stochastic/distributions/distributions.h"
#include "aleator/stochastic/estimators/estimators.h"
#include "aleator/stochastic/finite_support.h"
#include "aleator/stochastic/graph.h"
#include "aleator/stochastic/graph_scope.h"
#include "aleator/stochastic/learner.h"
#include "aleator/wrapper/foreign/foreign_module.h"
#include "aleator/wrapper/packed/packed.h"
#include "aleator/wrapper/tracked/deterministic.h"
#include "aleator/wrapper/tracked/loop_log.h"
#include "aleator/wrapper/tracked/print.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/tracked.h"
