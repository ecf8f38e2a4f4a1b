#include "collector/analysis/names/collective_names.h"

#include <gtest/gtest.h>

namespace brick {
namespace {

TEST(CollectiveNames, AreTheSameForCallsAndKernels) {
  EXPECT_EQ(CollectiveOfCall("_allgather_base"), "allgather");
  EXPECT_EQ(CollectiveOfCall("reduce_scatter_tensor_coalesced"), "reducescatter");
  EXPECT_EQ(CollectiveOfCall("recv"), "sendrecv");
  EXPECT_EQ(CollectiveOfCall("reduce"), "reduce");
  EXPECT_EQ(CollectiveOfCall("barrier"), "barrier");
  EXPECT_EQ(CollectiveOfKernel("ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL"), "reducescatter");
  EXPECT_EQ(CollectiveOfKernel("ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t"), "sendrecv");
  EXPECT_EQ(CollectiveOfKernel("cross_device_reduce_1stage"), "cross_device_reduce_1stage");
}

TEST(CollectiveNames, GiveTheBusFactorsOfNcclTests) {
  EXPECT_EQ(BusFactorOf("allreduce", 8), 1.75);
  EXPECT_EQ(BusFactorOf("alltoall", 4), 0.75);
  EXPECT_EQ(BusFactorOf("broadcast", std::nullopt), 1);
  EXPECT_EQ(BusFactorOf("allgather", std::nullopt), std::nullopt);
  EXPECT_EQ(BusFactorOf("mixed", 8), std::nullopt);
}

}  // namespace
}  // namespace brick
