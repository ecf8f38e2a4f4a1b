set(callback_names "")
foreach(domain DRIVER RUNTIME)
  string(TOLOWER ${domain} lower)
  file(STRINGS ${BRICK_CUPTI_INCLUDE}/cupti_${lower}_cbid.h lines REGEX "_CBID_(__)?[cv][A-Za-z0-9_]+ *=")
  foreach(line ${lines})
    string(REGEX MATCH "_CBID_([A-Za-z0-9_]+) *= *([0-9]+)" matched "${line}")
    string(APPEND callback_names
           "    {CUPTI_CB_DOMAIN_${domain}_API, ${CMAKE_MATCH_2}, \"${CMAKE_MATCH_1}\"},\n")
  endforeach()
endforeach()
configure_file(callback_names.h.in include/callback_names.h @ONLY)

# Builds the three libraries into build/NAME, as the targets NAME_cuda, NAME_cudart and NAME_cupti.
# Further arguments are compiler flags.
function(brick_simulated_gpu name)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  foreach(part "cuda;driver;1" "cudart;runtime;13" "cupti;cupti;13")
    list(POP_FRONT part library folder version)
    set(target ${name}_${library})
    file(GLOB sources CONFIGURE_DEPENDS ${here}/${folder}/*.cc)
    add_library(${target} SHARED ${sources})
    brick_expose_headers(${target} tests/sim/${folder})
    target_link_libraries(${target} PUBLIC brick_cuda_headers Threads::Threads ${CMAKE_DL_LIBS}
                          PRIVATE brick_warnings)
    target_compile_options(${target} PUBLIC ${ARGN})
    target_link_options(${target} PUBLIC ${ARGN})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${library} SOVERSION ${version}
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${name})
    if(NOT library STREQUAL cuda)
      target_link_libraries(${target} PUBLIC ${name}_cuda)
      target_link_options(${target} PRIVATE -Wl,--version-script=${here}/${folder}/exports.map)
    endif()
  endforeach()
  target_link_libraries(${name}_cuda PRIVATE zstd lz4)
  target_include_directories(${name}_cuda SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/tests/sim/include)
endfunction()

brick_simulated_gpu(sim)

add_executable(replay replay.cc)
target_link_libraries(replay PRIVATE sim_cuda brick_import brick_analysis brick_warnings)
set_target_properties(replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)
