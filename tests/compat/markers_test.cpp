#include <gtest/gtest.h>
#include <nvToolsExtCudaRt.h>
#include <roctracer/roctx.h>

#include <nvtx3/nvtx3.hpp>

namespace tutti::test {
namespace {

struct MarkedLibrary {
  static constexpr const char* name = "library";
  static constexpr uint32_t id = 7;
};

TEST(Markers, NeedNoProfilerAndNoLibrary) {
  int evaluated = 0;
  NVTX3_FUNC_RANGE_IF_IN(MarkedLibrary, ++evaluated);
  const auto& category = nvtx3::named_category_in<MarkedLibrary>::get<MarkedLibrary>();
  const nvtx3::event_attributes attributes{"step", nvtx3::rgb{1, 2, 3}, nvtx3::payload{4}, category};
  const nvtx3::scoped_range range{attributes};
  nvtx3::end_range(nvtx3::start_range(std::string("copy")));
  nvtxNameCudaStream(cudaStreamPerThread, "stream");
  EXPECT_EQ(evaluated, 1);
  EXPECT_EQ(category.get_id(), 7U);
  EXPECT_EQ(nvtx3::color(nvtx3::rgb{1, 2, 3}).get_value(), 0xff010203);
  EXPECT_EQ(nvtxDomainRangePushEx(nvtxDomainCreate("domain"), attributes.get()), NVTX_NO_PUSH_POP_TRACKING);
  EXPECT_GE(roctxRangePush("step"), 0) << "programs take a negative level for an error";
}

}  // namespace
}  // namespace tutti::test
