brick_layer(brick_trace collector/trace brick_proto)
brick_layer(brick_import collector/import brick_trace)
brick_layer(brick_analysis collector/analysis brick_trace)
brick_layer(brick_service collector/service brick_trace)
