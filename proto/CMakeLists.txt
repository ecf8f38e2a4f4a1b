set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
set(schemas)
set(outputs ${generated}/collector.grpc.pb.cc ${generated}/collector.grpc.pb.h)
foreach(name events code run collector report ptx)
  list(APPEND schemas ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto)
  list(APPEND outputs ${generated}/${name}.pb.cc ${generated}/${name}.pb.h)
endforeach()

set(protoc ${PROTOC} --experimental_allow_proto3_optional -I ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_command(
  OUTPUT ${outputs}
  COMMAND ${protoc} --cpp_out=${generated} ${schemas}
  COMMAND ${protoc} --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}
          ${CMAKE_CURRENT_SOURCE_DIR}/collector.proto
  DEPENDS ${schemas})

add_library(brick_schemas STATIC ${outputs})
target_include_directories(brick_schemas SYSTEM PUBLIC ${generated})
target_link_libraries(brick_schemas PUBLIC brick_third_party)

brick_layer(brick_proto proto brick_schemas)
