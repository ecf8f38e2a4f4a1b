# Built by nvcc alone, as a user would. With the shared runtime it also runs on the simulated GPU.
set(decode ${PROJECT_BINARY_DIR}/examples/decode)
list(TRANSFORM BRICK_CUDA_INCLUDES PREPEND -I OUTPUT_VARIABLE includes)
# nvcc takes a comma for the end of an option.
list(TRANSFORM BRICK_OLD_GLIBC_OPTIONS REPLACE "," "\\\\," OUTPUT_VARIABLE old_glibc)
list(TRANSFORM old_glibc PREPEND -Xcompiler=)
add_custom_command(
  OUTPUT ${decode}
  COMMAND ${BRICK_NVCC} -ccbin ${CMAKE_CXX_COMPILER} -std=c++17 -O2 -g -lineinfo -cudart shared ${includes}
          -I${PROJECT_SOURCE_DIR}/inject/include -Xcompiler=-Wall,-Wextra $<$<BOOL:${BRICK_WERROR}>:-Werror=all-warnings>
          ${CMAKE_CURRENT_SOURCE_DIR}/decode.cu -o ${decode} ${old_glibc} -ldl
  DEPENDS decode.cu ${PROJECT_SOURCE_DIR}/inject/include/brick/brick.h
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(example ALL DEPENDS ${decode})

add_executable(decode_cpu decode_cpu.cc)
target_link_libraries(decode_cpu PRIVATE brick_header brick_warnings)
