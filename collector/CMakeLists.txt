# Each layer uses only those above it.
brick_layer(brick_base collector/base USES brick_third_party brick_schemas)

brick_layer(brick_trace collector/trace/model collector/trace USES brick_base brick_schemas)
brick_layer(brick_import collector/trace/import USES brick_trace)
# RapidJSON adds to the null pointer of an empty buffer.
set_source_files_properties(trace/import/kineto_piece.cc PROPERTIES COMPILE_OPTIONS
                            "$<$<BOOL:${BRICK_SANITIZE}>:-fno-sanitize=pointer-overflow>")

brick_layer(brick_code collector/code USES brick_base brick_schemas)
brick_layer(brick_ptx collector/code/ptx collector/code/ptx/parse collector/code/ptx/lower
            collector/code/ptx/execute collector/code/ptx/footprint USES brick_code)

brick_layer(brick_names collector/analysis/names USES brick_trace brick_layer_name)
brick_layer(brick_join collector/analysis/join USES brick_names brick_code)
brick_layer(brick_steps collector/analysis/steps USES brick_join)
brick_layer(brick_roofline collector/analysis/roofline USES brick_join brick_ptx)
target_link_libraries(brick_roofline PRIVATE brick_cuda_headers)
brick_layer(brick_summary collector/analysis/summary USES brick_steps brick_roofline)
# Every event goes through these, so each is compiled as one unit, with more inlining.
foreach(layer brick_join brick_steps brick_summary)
  set_target_properties(${layer} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${layer} PRIVATE $<$<CONFIG:Release>:-O3>)
endforeach()
brick_layer(brick_rows collector/analysis/summary/rows USES brick_summary)
brick_layer(brick_dataflow collector/analysis/dataflow USES brick_steps brick_ptx)
brick_layer(brick_replay collector/analysis/replay USES brick_summary)
brick_layer(brick_compare collector/analysis/compare USES brick_join)
brick_layer(brick_ranks collector/analysis/ranks USES brick_rows brick_replay)
brick_layer(brick_history collector/analysis/history USES brick_summary)
brick_layer(brick_findings collector/analysis/findings USES brick_ranks brick_dataflow)
brick_layer(brick_report collector/analysis/report USES brick_findings brick_history)
brick_layer(brick_tree collector/analysis/tree USES brick_report)
brick_layer(brick_diff collector/analysis/diff USES brick_report)
# analysis/diff/.clang-tidy says why.
set_source_files_properties(analysis/diff/code_diff.cc PROPERTIES COMPILE_OPTIONS
                            "$<$<CXX_COMPILER_ID:Clang>:-fdelayed-template-parsing>")

brick_layer(brick_export collector/export USES brick_steps brick_import)
brick_layer(brick_summaries collector/export/summaries USES brick_export brick_report)
brick_layer(brick_explorer collector/export/explorer USES brick_tree brick_compare)

brick_layer(brick_client collector/service/client USES brick_trace brick_ring)
brick_layer(brick_relay collector/service/relay USES brick_client brick_code brick_names)
brick_layer(brick_live collector/service/live USES brick_report)
brick_layer(brick_server collector/service/server USES brick_live brick_diff brick_client)

set(error_names "")
foreach(api "true;driver_types.h;cudaError" "false;cuda.h;CUDA_ERROR_")
  list(POP_FRONT api is_runtime header prefix)
  file(STRINGS ${BRICK_CUDA_INCLUDE}/${header} lines REGEX "^ +${prefix}[A-Za-z0-9_]+ *= *[0-9]+")
  foreach(line ${lines})
    string(REGEX MATCH "([A-Za-z0-9_]+) *= *([0-9]+)" matched "${line}")
    string(APPEND error_names "    {${is_runtime}, ${CMAKE_MATCH_2}, \"${CMAKE_MATCH_1}\"},\n")
  endforeach()
endforeach()
configure_file(analysis/summary/error_names.h.in ${PROJECT_BINARY_DIR}/generated/error_names.h @ONLY)

# A stored summary is believed only by the code that made it.
file(GLOB_RECURSE analysis_sources CONFIGURE_DEPENDS analysis/*.cc analysis/*.h base/*.cc base/*.h
     code/*.cc code/*.h trace/*.cc trace/*.h service/server/summary_writer.cc ../inject/layers/*.h
     ../proto/*.proto)
set(version_source ${PROJECT_BINARY_DIR}/generated/analysis_version.cc)
add_custom_command(
  OUTPUT ${version_source}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${analysis_sources}" -DOUTPUT=${version_source} -P
          ${PROJECT_SOURCE_DIR}/cmake/analysis_version.cmake
  DEPENDS ${analysis_sources} ${PROJECT_SOURCE_DIR}/cmake/analysis_version.cmake
  VERBATIM)
target_sources(brick_trace PRIVATE ${version_source})
set_source_files_properties(${version_source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
