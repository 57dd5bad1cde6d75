cmake_minimum_required(VERSION 3.22)
project(step C CXX)

find_package(agentclient REQUIRED)

add_executable(step main.cc)
target_link_libraries(step PRIVATE agentclient::client)
