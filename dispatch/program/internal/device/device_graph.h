// Runs a recorded step on a device with one launch, as a graph of torch's, such as a CUDA graph.
#pragma once

#include "aleator/dispatch/program/internal/native/executable.h"

namespace aleator::internal {

// As `make_native`, for a program that has some tensor on a device. Its first run calls the kernels
// one by one, and then captures them. Where they cannot be captured, it goes on calling them.
std::unique_ptr<Executable> make_device_graph(const Program& program,
                                              const Surroundings& surroundings,
                                              std::optional<bool> fuse);

}  // namespace aleator::internal
