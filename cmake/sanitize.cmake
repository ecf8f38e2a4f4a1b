# With BRICK_SANITIZE, the build is Clang's, under ASan and UBSan and with libFuzzer's counters.
if(BRICK_SANITIZE)
  # Debian's libraries are built with GCC, and newer Clangs mangle some of their templates otherwise.
  add_compile_options(-O1 -UNDEBUG -gline-tables-only -fclang-abi-compat=17 -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined,fuzzer-no-link -w)
  add_link_options(-fsanitize=address,undefined)
  file(CONFIGURE OUTPUT common_headers.cc CONTENT "")
  add_library(brick_common_headers OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/common_headers.cc)
  target_precompile_headers(
    brick_common_headers PRIVATE <algorithm> <cmath> <filesystem> <map> <set> <thread>
    <absl/container/btree_map.h> <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
    <absl/status/statusor.h> <absl/strings/str_format.h> <absl/strings/str_join.h> <absl/strings/str_split.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/message.h>)
endif()

# Parsing those headers again for each file would be half of that build's time.
function(brick_share_headers target)
  if(BRICK_SANITIZE AND NOT target STREQUAL brick_ring)
    target_precompile_headers(${target} REUSE_FROM brick_common_headers)
  endif()
endfunction()
