# Built by nvcc alone, as a user would. With the shared runtime it also runs on the simulated GPU.
set(decode ${PROJECT_BINARY_DIR}/examples/decode)
list(TRANSFORM BRICK_CUDA_INCLUDES PREPEND -I OUTPUT_VARIABLE includes)
# nvcc takes a comma for the end of an option.
list(TRANSFORM BRICK_OLD_GLIBC_OPTIONS REPLACE "," "\\\\," OUTPUT_VARIABLE old_glibc)
list(TRANSFORM old_glibc PREPEND -Xcompiler=)
# A cross-build has no CUDA runtime for its target, and links the simulated one. Its example signs return addresses,
# which the tests of stacks need.
if(CMAKE_CROSSCOMPILING)
  set(cross --cudadevrt none --no-device-link -L${PROJECT_BINARY_DIR}/sim -Xcompiler=-mbranch-protection=standard)
  set(runtime sim_cudart)
endif()
add_custom_command(
  OUTPUT ${decode}
  COMMAND ${BRICK_NVCC} ${BRICK_NVCC_HOST} -std=c++17 -O2 -g -lineinfo -cudart shared ${includes} ${cross}
          -I${PROJECT_SOURCE_DIR}/inject/include -Xcompiler=-Wall,-Wextra $<$<BOOL:${BRICK_WERROR}>:-Werror=all-warnings>
          ${CMAKE_CURRENT_SOURCE_DIR}/decode.cu -o ${decode} ${old_glibc} -ldl
  DEPENDS decode.cu ${PROJECT_SOURCE_DIR}/inject/include/brick/brick.h ${runtime}
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(example ALL DEPENDS ${decode})

add_executable(decode_cpu decode_cpu.cc)
target_link_libraries(decode_cpu PRIVATE brick_header brick_warnings)
