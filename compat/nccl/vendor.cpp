#include "host/devices.hpp"

namespace tutti::compat::nccl {

extern const Vendor kVendor;
const Vendor kVendor = Vendor::TUTTI_VENDOR;

}  // namespace tutti::compat::nccl
