# Built by nvcc alone, as a user would. With the shared runtime it also runs on the simulated GPU.
set(decode ${PROJECT_BINARY_DIR}/examples/decode)
list(TRANSFORM BRICK_CUDA_INCLUDES PREPEND -I OUTPUT_VARIABLE includes)
add_custom_command(
  OUTPUT ${decode}
  COMMAND ${BRICK_NVCC} -ccbin ${CMAKE_CXX_COMPILER} -std=c++17 -O2 -g -lineinfo -cudart shared ${includes}
          -Xcompiler=-Wall,-Wextra $<$<BOOL:${BRICK_WERROR}>:-Werror=all-warnings>
          ${CMAKE_CURRENT_SOURCE_DIR}/decode.cu -o ${decode} -ldl
  DEPENDS decode.cu
  COMMAND_EXPAND_LISTS)
add_custom_target(example ALL DEPENDS ${decode})
