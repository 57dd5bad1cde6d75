include(../cmake/libtorch.cmake)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)

set(presets ${PROJECT_SOURCE_DIR}/../agentclient/learn/presets.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${presets})
file(READ ${presets} PRESETS)
configure_file(src/presets.h.in presets.h @ONLY)

# Apart from the rest, so that torch's headers cannot shadow these libraries'.
add_library(agent_files STATIC src/architecture.cc src/masks.cc src/settings.cc src/storage.cc
                               src/toml.cc)
target_include_directories(agent_files PUBLIC include PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(agent_files PUBLIC data
                      PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ZLIB::ZLIB)

set(core ${PROJECT_SOURCE_DIR}/../envserver/core)
add_library(mlp_kernel STATIC ${core}/mlp_kernel.cc ${core}/closed_form.cc)
target_include_directories(mlp_kernel SYSTEM PUBLIC ${core})
target_compile_options(mlp_kernel PUBLIC -fopenmp-simd -fno-math-errno)  # Or loops stay scalar.

add_library(agent STATIC src/agent.cc src/encoders.cc src/heads.cc src/learner.cc src/policy.cc
                         src/ppo.cc src/reinforce.cc src/rollout.cc)
target_link_libraries(agent PUBLIC agent_files PRIVATE libtorch mlp_kernel)
