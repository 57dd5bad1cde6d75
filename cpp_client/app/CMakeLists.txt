find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(agentclient-cpp collector.cc config.cc evaluation.cc flags.cc infos.cc main.cc
                               resuming.cc run.cc failures.cc training.cc vector_masks.cc)
target_link_libraries(agentclient-cpp PRIVATE client agent CLI11::CLI11 nlohmann_json::nlohmann_json
                                              spdlog::spdlog ZLIB::ZLIB)
install(TARGETS agentclient-cpp)
