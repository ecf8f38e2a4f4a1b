# With BRICK_SANITIZE, the build is Clang's, under ASan and UBSan and with libFuzzer's counters.
if(BRICK_SANITIZE)
  # Debian's libraries are built with GCC, and newer Clangs mangle some of their templates otherwise.
  add_compile_options(-O1 -UNDEBUG -gline-tables-only -fclang-abi-compat=17 -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined,fuzzer-no-link -w)
  add_link_options(-fsanitize=address,undefined)
endif()
