brick_layer(brick_text cli/text brick_report brick_tree)
brick_layer(brick_top cli/top brick_text brick_live brick_relay)
brick_layer(brick_export cli/export brick_analysis brick_import)
brick_layer(brick_commands cli/commands brick_export brick_top brick_compare brick_diff brick_ptx brick_import brick_service brick_relay)

add_executable(brickctl main.cc glibc_compat.cc)
target_link_libraries(brickctl PRIVATE brick_commands brick_warnings)
target_link_options(brickctl PRIVATE -static-libstdc++ -static-libgcc -Wl,--gc-sections)
set_target_properties(brickctl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
