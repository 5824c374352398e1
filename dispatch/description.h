// What a wrapper lets a trace say about it, beyond its shape and dtype.
#pragma once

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
};

// A snapshot of a wrapper, which never changes and keeps no tensor alive. A trace takes one for
// each tensor of each call and reads few of them, so make it cheap, share equal ones, and leave the
// text to `properties`.
class Description : public c10::intrusive_ptr_target {
 public:
  // Returns what the snapshot says, as text.
  virtual std::vector<Property> properties() const = 0;
};

}  // namespace aleator
