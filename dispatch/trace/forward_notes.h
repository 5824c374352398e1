// Lets a mode tell which forward call a call of the backward pass differentiates.
#pragma once

#include <memory>

#include "aleator/dispatch/call.h"

namespace aleator {
namespace internal {

uint64_t new_note_owner();
uint64_t next_node_number();
void leave_note(uint64_t owner, uint64_t since, const Values& results,
                const std::shared_ptr<const void>& note);
std::shared_ptr<const void> find_note(uint64_t owner);

}  // namespace internal

// Notes that a mode leaves on autograd's nodes. Each lives as long as its nodes do.
//
//   if (const auto name = notes.find()) std::cout << "the backward of " << *name << "\n";
//   return notes.leave([&] { return call.run(); },
//                      [&](const Values&) { return std::make_shared<std::string>(call.name()); });
template <class Note>
class ForwardNotes {
 public:
  // Returns `run()`. If that made autograd nodes, it leaves `note(results)` on them.
  template <class Run, class MakeNote>
  Values leave(const Run& run, const MakeNote& note) const {
    const uint64_t since = internal::next_node_number();
    Values results = run();
    if (internal::next_node_number() != since)
      internal::leave_note(owner_, since, results, note(results));
    return results;
  }

  // Returns the note on the node that a backward pass is running. It is null outside a backward
  // pass, and for a node that no operator made, such as a custom Function's or a leaf's.
  std::shared_ptr<const Note> find() const {
    return std::static_pointer_cast<const Note>(internal::find_note(owner_));
  }

 private:
  uint64_t owner_ = internal::new_note_owner();
};

}  // namespace aleator
