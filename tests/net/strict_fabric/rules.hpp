// Makes the objects of the real tcp provider keep the rules of the pose.
#pragma once

#include <rdma/fabric.h>

#include "counts.hpp"

namespace tutti::test::strict {

inline constexpr std::size_t kShortMessage = 8 << 10;
inline constexpr const char* kFabricOfShortMessages = "efa-direct";

// `beneath` is the real entry that all posed ones stand for.
void impose_rules(fid_fabric& fabric, fi_info& beneath);

Counts& counts();

}  // namespace tutti::test::strict
