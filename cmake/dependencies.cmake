# brickctl links all but glibc statically, so that it can be copied into any container. The
# distributions' CMake and pkg-config files describe only their shared libraries.
find_package(Threads REQUIRED)

# brick_require(program|library|file VARIABLE PACKAGE NAME...). All that is missing is named at once.
set(missing)
macro(brick_require type variable package)
  cmake_language(CALL find_${type} ${variable} NAMES ${ARGN})
  if(NOT ${variable})
    list(APPEND missing ${package})
  endif()
endmacro()

brick_require(program PROTOC protobuf-compiler protoc)
brick_require(program GRPC_CPP_PLUGIN protobuf-compiler-grpc grpc_cpp_plugin)
set(archives)
foreach(entry "grpc++;grpc++_reflection;grpc++" "grpc;grpc;gpr" "protobuf;protobuf" "re2;re2" "ssl;ssl;crypto"
              "zlib1g;z" "deflate;deflate" "zstd;zstd" "lz4;lz4" "dw;dw" "elf;elf" "lzma;lzma" "bz2;bz2" "archive;archive" "nettle;nettle"
              "sqlite3;sqlite3" "ncurses;ncursesw;tinfo" "event;event_extra;event_openssl;event_core")
  list(POP_FRONT entry package)
  if(NOT package MATCHES "zlib1g|nettle")
    set(package lib${package})
  endif()
  foreach(name ${entry})
    brick_require(library BRICK_ARCHIVE_${name} ${package}-dev lib${name}.a)
    list(APPEND archives ${BRICK_ARCHIVE_${name}})
  endforeach()
endforeach()
brick_require(library BRICK_ARCHIVE_cares libc-ares-dev libcares.a libcares_static.a)
brick_require(file BRICK_HEADER_absl libabsl-dev absl/status/status.h)
brick_require(file BRICK_HEADER_cli11 libcli11-dev CLI/CLI.hpp)
brick_require(file BRICK_HEADER_rapidjson rapidjson-dev rapidjson/reader.h)
brick_require(file BRICK_HEADER_dtl libdtl-dev dtl/dtl.hpp)
brick_require(file BRICK_HEADER_boost libboost-dev boost/math/distributions/students_t.hpp)
if(missing)
  list(REMOVE_DUPLICATES missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Building brick needs these packages of Debian or Ubuntu:\n  apt-get install ${missing}\n")
endif()

# Which of these exist differs between releases.
get_filename_component(folder ${BRICK_ARCHIVE_grpc} DIRECTORY)
file(GLOB parts ${folder}/libabsl_*.a ${folder}/libupb*.a ${folder}/libaddress_sorting.a
     ${folder}/libutf8_*.a)

add_library(brick_third_party INTERFACE)
list(JOIN archives "," required)
list(JOIN parts "," optional)
target_link_libraries(
  brick_third_party
  INTERFACE "-Wl,--start-group,${required},${BRICK_ARCHIVE_cares},${optional},--end-group"
            Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(brick_third_party INTERFACE ${BRICK_FAST_LINKER})

# What brickctl and libbrick.so hold of others' code, for the notices that go with them.
set(BRICK_INCORPORATED ${archives} ${BRICK_ARCHIVE_cares} ${parts} ${BRICK_HEADER_cli11} ${BRICK_HEADER_rapidjson}
                       ${BRICK_HEADER_dtl} ${BRICK_HEADER_boost})
foreach(runtime libstdc++.a libgcc.a)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${runtime} OUTPUT_VARIABLE found
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND BRICK_INCORPORATED ${found})
endforeach()
unset(found)
