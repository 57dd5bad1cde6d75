find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_path(MSGPACK_INCLUDE_DIR msgpack.hpp REQUIRED)

# Arrays, values and spaces, which the agent shares. They need no library.
set(data_sources src/array.cc src/space.cc src/value.cc)
add_library(data STATIC ${data_sources})
target_include_directories(data PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                       $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(data PUBLIC cxx_std_20)

# Generated here, because generated C++ works only with the very protobuf that generated it.
set(protos ${PROJECT_SOURCE_DIR}/../protos/envserver/v1)
add_custom_command(
  OUTPUT envserver.pb.cc envserver.pb.h envserver.grpc.pb.cc envserver.grpc.pb.h
  COMMAND protobuf::protoc -I${protos} --cpp_out=. --grpc_out=.
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> envserver.proto
  DEPENDS ${protos}/envserver.proto)
add_library(protocol STATIC envserver.pb.cc envserver.grpc.pb.cc)
target_include_directories(protocol SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(protocol PUBLIC gRPC::grpc++ protobuf::libprotobuf)

set(client_sources
    src/batch.cc src/connection.cc src/fleet.cc src/layout.cc src/packing.cc src/placing.cc
    src/recovery.cc src/roster.cc src/session.cc src/shared_link.cc src/stream.cc src/vector_env.cc)
add_library(client STATIC ${client_sources})
target_include_directories(client SYSTEM PRIVATE ${MSGPACK_INCLUDE_DIR})
target_compile_definitions(client PRIVATE MSGPACK_NO_BOOST)
target_link_libraries(client PUBLIC data PRIVATE protocol)

foreach(target data protocol client)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME agentclient_${target})
endforeach()
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/agentclient)
install(TARGETS data protocol client EXPORT agentclient-targets)
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT agentclient-targets NAMESPACE agentclient:: DESTINATION ${package})
install(FILES ../cmake/agentclient-config.cmake DESTINATION ${package})

if(AGENTCLIENT_TESTS)
  find_package(GTest REQUIRED)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_executable(client_tests EXCLUDE_FROM_ALL ${data_sources} ${client_sources}
                 tests/bad_server_test.cc tests/packing_test.cc tests/session_test.cc)
  target_include_directories(client_tests PRIVATE include src)
  target_include_directories(client_tests SYSTEM PRIVATE ${MSGPACK_INCLUDE_DIR})
  target_compile_definitions(client_tests PRIVATE MSGPACK_NO_BOOST _GLIBCXX_ASSERTIONS)
  target_compile_options(client_tests PRIVATE -O0 -g1 ${sanitizers})
  target_link_options(client_tests PRIVATE ${sanitizers})
  target_link_libraries(client_tests PRIVATE protocol GTest::gtest_main)
endif()
