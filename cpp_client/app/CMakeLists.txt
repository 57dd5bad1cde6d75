find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)

add_executable(agentclient-cpp collector.cc evaluation.cc main.cc run.cc training.cc)
target_link_libraries(agentclient-cpp PRIVATE client agent CLI11::CLI11 nlohmann_json::nlohmann_json
                                              spdlog::spdlog)
install(TARGETS agentclient-cpp)
