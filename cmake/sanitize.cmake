# With BRICK_SANITIZE, the build is Clang's, under ASan and UBSan. BRICK_FUZZ adds the counters that guide libFuzzer,
# which make the build and the unit tests much slower.
if(BRICK_SANITIZE)
  # Debian's libraries are built with GCC, and newer Clangs mangle some of their templates otherwise.
  add_compile_options(-O1 -UNDEBUG -gline-tables-only -fclang-abi-compat=17 -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined $<$<BOOL:${BRICK_FUZZ}>:-fsanitize=fuzzer-no-link> -w)
  add_link_options(-fsanitize=address,undefined)
endif()
