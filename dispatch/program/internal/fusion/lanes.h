// Prints statements on vectors with a given number of lanes.
#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <string>

namespace aleator::internal {

// The type of a lane, in generated code.
struct LaneType {
  friend bool operator==(const LaneType&, const LaneType&) = default;

  const char* name;
  int64_t bytes;
};

// As it lies in memory.
const char* element_type(at::ScalarType dtype);

// A value in generated code. Lanes of 8 bytes may need two registers, and compilers handle a vector
// that is wider than one badly, so then the value has two parts.
struct Packet {
  LaneType type;
  c10::SmallVector<std::string, 2> parts;
};

class LanePrinter {
 public:
  LanePrinter(int64_t lanes, int64_t mask_bytes, int64_t vector_bytes)
      : lanes_(lanes), mask_bytes_(mask_bytes), vector_bytes_(vector_bytes) {}

  // A bool is a mask, of the nest's width; or of the width of what it is to choose between.
  LaneType type_of(at::ScalarType dtype) const;
  LaneType mask_for(LaneType type) const;
  int64_t part_count(LaneType type) const { return lanes_ * type.bytes > vector_bytes_ ? 2 : 1; }
  int64_t part_lanes(LaneType type) const { return lanes_ / part_count(type); }
  std::string part_type(LaneType type) const;
  std::string lane(const Packet& value, int64_t place) const;

  // Each of these declares a new value: from an expression for each part, or for each lane.
  Packet by_parts(LaneType type, c10::function_ref<std::string(int64_t)> part);
  Packet by_lanes(LaneType type, c10::function_ref<std::string(int64_t)> lane);
  Packet splat(LaneType type, const std::string& number);
  // As numbers, lane by lane. A mask keeps its meaning.
  Packet converted(const Packet& value, LaneType type);
  // As torch converts.
  Packet cast(const Packet& value, at::ScalarType from, at::ScalarType to);
  // `first` is a pointer to the first lane's element.
  Packet load(at::ScalarType dtype, const std::string& first, int64_t stride);
  void store(const Packet& value, at::ScalarType dtype, const std::string& first, int64_t stride);

  std::string new_name();

  std::string text;

 private:
  int64_t lanes_;
  int64_t mask_bytes_;
  int64_t vector_bytes_;
  int64_t names_ = 0;
};

}  // namespace aleator::internal
