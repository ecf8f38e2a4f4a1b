#include <gmock/gmock.h>

#include <random>

#include "collector/code/code_catalog.h"
#include "collector/code/ptx_lines.h"
#include "recording.h"

namespace brick::code {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kModule = R"(
// .entry commented() {
.version 8.0
.target sm_80, debug
.address_size 64
.extern .func (.param .b32 result) external(.param .b32 a);
.func (.param .b32 result) callee(.param .b32 a);
.global .align 4 .b8 used[2] = {1, 2};
.global .align 4 .b8 unused[2] = {3, 4};
.visible .entry first(.param .u64 p) .maxntid 128, 1, 1 .pragma "nounroll"; {
  .loc 2 7 0
  { .reg .b32 t; /* } */ call (t), callee, (t); } // }
  .loc 1 3 1, function_name $L__info_string0, inlined_at 2 8 1
  @%p bra $L__BB0_1;
$L__BB0_1:
  ret;
}
.func (.param .b32 result) callee(.param .b32 a) {
  .loc 1 20 0
  ld.global.u8 %r, [used+1];
}
.entry second() { ret; }
.file 1 "/a b/{header}.h", 123, 456
.file 2 "kernel.cu"
.file 3 "other.cu"
.section .debug_str { $L__info_string0: .b8 0 }
)";

TEST(PtxModule, CutsOutAKernelWithWhatItRefersTo) {
  const PtxModule module(kModule);
  EXPECT_TRUE(module.is_whole());
  EXPECT_THAT(module.KernelNames(), ElementsAre("first", "second"));
  EXPECT_FALSE(module.Extract("callee"));
  const std::string text = module.Extract("first").value_or(KernelPtx{}).text;
  EXPECT_THAT(text, HasSubstr("used[2] = {1, 2};"));
  for (const char* absent : {"unused", "external", "second", "other.cu", "info_string", "debug"}) {
    EXPECT_THAT(text, Not(HasSubstr(absent)));
  }
  const PtxListing listing = PtxListing::Parse(text, "first");
  EXPECT_EQ(listing.target, "sm_80");
  EXPECT_EQ(listing.definition, (SourcePlace{"kernel.cu", 7}));
  EXPECT_EQ(listing.lines.back().source, (SourcePlace{"/a b/{header}.h", 20}));
}

std::string HashOfKernel(const std::string& body) {
  const std::string text = ".version 8.0\n.target sm_80\n.entry k() {\n" + body + "}";
  return PtxModule(text).Extract("k").value_or(KernelPtx{}).hash;
}

TEST(PtxModule, HashesWhereBranchesGoButNotTheirLabels) {
  const std::string hash = HashOfKernel("$L1: bra $L2; $L2: bra $L1;");
  EXPECT_EQ(hash, HashOfKernel("$L7:\n.loc 1 2 3\n$Ltmp: bra  $L9; // why\n$L9: bra $L7;"));
  EXPECT_NE(hash, HashOfKernel("$L1: bra $L1; $L2: bra $L2;"));
}

TEST(PtxModule, KeepsTheKernelsBeforeACut) {
  const std::string text(kModule);
  const std::string cut = text.substr(0, text.find("ret; }"));
  EXPECT_FALSE(PtxModule(cut).is_whole());
  EXPECT_THAT(PtxModule(cut).KernelNames(), ElementsAre("first"));
}

std::string Triton(const char* block) {
  return ReadFile(std::string(BRICK_TEST_DATA) + "/triton_scale_" + block + ".cubin");
}

TEST(Image, SurvivesAnyDamageToACubin) {
  const std::string cubin = Triton("128");
  std::minstd_rand random;
  int with_ptx = 0;
  constexpr int kRounds = 5000;
  for (int round = 0; round < kRounds; ++round) {
    std::string damaged = cubin;
    for (int i = 0; i <= round % 16; ++i)
      damaged[random() % damaged.size()] = static_cast<char>(random());
    if (round % 10 == 0) damaged.resize(random() % damaged.size());
    const std::optional<KernelPtx> ptx = Image(damaged, 90).Ptx("scale");
    if (ptx && !PtxListing::Parse(ptx->text, "scale").lines.empty()) ++with_ptx;
  }
  EXPECT_GT(with_ptx, kRounds / 2);
  EXPECT_LT(with_ptx, kRounds);
}

TEST(CodeCatalog, DoesNotGuessAmongKernelsOfOneName) {
  CodeCatalog catalog(90, [] { return false; });
  catalog.Add(1, {std::make_shared<Image>(Triton("128"), 90)});
  catalog.Add(2, {std::make_shared<Image>(Triton("128"), 90)});
  EXPECT_TRUE(catalog.Find("scale", 0).ptx);
  catalog.Add(3, {std::make_shared<Image>(Triton("256"), 90)});
  EXPECT_THAT(catalog.Find("scale", 0).no_ptx, HasSubstr("several modules"));
  EXPECT_TRUE(catalog.Find("scale", 3).ptx);
}

TEST(Fatbin, ADamagedOneDoesNotHideTheNext) {
  const auto header = [](char body_bytes) {
    return std::string("\x50\xed\x55\xba\x01\x00\x10\x00", 8) + body_bytes + std::string(7, '\0');
  };
  const std::string damaged = header(100) + "short";
  const std::string section = damaged + header(0) + std::string(200, '\0');
  const std::vector<absl::string_view> fatbins = SplitFatbins(section);
  ASSERT_EQ(fatbins.size(), 2);
  EXPECT_EQ(fatbins[0], damaged);
  EXPECT_TRUE(Fatbin::Parse(fatbins[1]).is_whole);
}

}  // namespace
}  // namespace brick::code
