// Finds where a NaN comes from.
#pragma once

#include <string>
#include <vector>

#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/trace/forward_notes.h"

namespace aleator {

// A mode that throws for the first call that makes a NaN, or a gradient that is not finite. The
// error names the operator, the user's line, the module, the sample and the draws that it depends
// on. For a gradient, those are of the forward call that was being differentiated.
//
//   FindNaN find_nan;
//   const ModeScope scope(find_nan);
//   graph.backward();  // FindNaN: the gradient of aten::sqrt is infinite at data[3], which ...
//
// What does no harm passes: a NaN that a call is only given, one in a sample that a mask hides, and
// a gradient that is masked before it reaches a leaf. So the error for a gradient comes just before
// a leaf would take it, even the leaf of a reentrant checkpoint. Likewise a NaN from inside a
// distribution, or under `IgnoreJumps`, is an error only once other code takes it.
//
// The mode reads every tensor, which is slow on a device. The overflow that a loss scaler looks
// for is an error too.
class FindNaN final : public Mode {
 public:
  Values handle(const Call& call) override;

 private:
  struct ForwardCall;
  // A tensor that is not an error yet, and the error for the call that spoiled it.
  struct Suspect {
    c10::weak_intrusive_ptr<c10::StorageImpl> memory;
    std::string error;
    bool is_gradient;
  };

  std::vector<Suspect>::iterator suspect_of(const at::Tensor& t);
  std::string inherited_error(const Call& call);
  Values run_forwards(const Call& call);
  Values run_backwards(const Call& call);
  std::string error_for_gradient(const Call& call, const at::Tensor& gradient) const;

  ForwardNotes<ForwardCall> notes_;
  std::vector<Suspect> suspects_;
};

}  // namespace aleator
