// What a wrapper lets a trace say about it, beyond its shape and dtype.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/intrusive_ptr.h>

#include <string>
#include <vector>

namespace aleator {

// One thing that a wrapper says about itself, as in `{"tags", {"x", "z"}}`.
struct Property {
  // What is described.
  std::string name;
  // Its values, as text.
  std::vector<std::string> values;

  // Returns whether `a` and `b` say the same.
  friend bool operator==(const Property& a, const Property& b) = default;
};

// A snapshot of a wrapper, which never changes and keeps no tensor alive. A trace takes one for
// each tensor of each call and reads few of them, so make it cheap, share equal ones, and leave the
// text to `properties`.
class Description : public c10::intrusive_ptr_target {
 public:
  // Returns what the snapshot says, as text.
  virtual std::vector<Property> properties() const = 0;
  // Returns, for an error, which sample lies at this `index` of the wrapper's `values`, and what
  // the tensor depends on, as in " at data[3], which depends on 'z'". The index may be empty.
  virtual std::string describe_sample(c10::ArrayRef<int64_t> /*index*/) const { return ""; }
};

}  // namespace aleator
