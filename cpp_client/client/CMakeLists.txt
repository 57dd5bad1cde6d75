find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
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
    src/actions.cc src/addresses.cc src/connection.cc src/cpus.cc src/driver.cc src/fleet.cc
    src/grpc_call.cc src/layout.cc src/packets.cc src/placement.cc src/recovery.cc src/results.cc
    src/sequences.cc src/session.cc src/shared_link.cc src/snapshot.cc src/step_socket.cc
    src/stream.cc src/tapes.cc src/tcp.cc src/tls.cc src/values.cc src/vector_env.cc src/waiting.cc)
set(client_definitions MSGPACK_NO_BOOST AGENTCLIENT_VERSION="${PROJECT_VERSION}")
# The link has one source, which envserver's Python extension compiles too.
set(core ${PROJECT_SOURCE_DIR}/../envserver/core)
add_library(client STATIC ${client_sources})
target_include_directories(client SYSTEM PRIVATE ${MSGPACK_INCLUDE_DIR} ${core})
target_compile_definitions(client PRIVATE ${client_definitions})
target_link_libraries(client PUBLIC data PRIVATE protocol OpenSSL::SSL)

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
                 tests/bad_server_test.cc tests/cpus_test.cc tests/odd_envs_test.cc
                 tests/session_test.cc tests/snapshot_test.cc tests/spinner_test.cc
                 tests/sequence_test.cc tests/step_socket_test.cc tests/values_test.cc)
  target_include_directories(client_tests PRIVATE include src)
  target_include_directories(client_tests SYSTEM PRIVATE ${MSGPACK_INCLUDE_DIR} ${core})
  target_compile_definitions(client_tests PRIVATE ${client_definitions} _GLIBCXX_ASSERTIONS)
  target_compile_options(client_tests PRIVATE -O0 -g1 ${sanitizers})
  target_link_options(client_tests PRIVATE ${sanitizers})
  target_link_libraries(client_tests PRIVATE protocol OpenSSL::SSL GTest::gtest_main)
  add_executable(stepper EXCLUDE_FROM_ALL tests/stepper.cc)
  target_link_libraries(stepper PRIVATE client)
endif()
