# What keeps builds short. None of it changes what is built.

# Most of a file's time goes to templates of Abseil, protobuf and the standard library that its
# neighbours instantiate too, so a folder's files are compiled in groups. As a result, names in
# anonymous namespaces must be unique within a folder.
option(BRICK_UNITY "Compile each folder's files in groups" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 14)

find_program(BRICK_CCACHE ccache)
if(BRICK_CCACHE)
  # With these settings, checkouts in different folders share their results.
  set(launcher ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${BRICK_CCACHE})
  set(CMAKE_C_COMPILER_LAUNCHER ${launcher})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher})
endif()

# For the programs that link gRPC's archives. GCC before 12.1 does not know mold.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold BRICK_HAS_MOLD)
set(BRICK_FAST_LINKER $<$<BOOL:${BRICK_HAS_MOLD}>:-fuse-ld=mold>)
