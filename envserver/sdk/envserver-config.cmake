# find_package(envserver CONFIG) defines envserver::sdk, which gives a target envserver.h.
if(NOT TARGET envserver::sdk)
  add_library(envserver::sdk INTERFACE IMPORTED)
  set_target_properties(envserver::sdk PROPERTIES
                        INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_CURRENT_LIST_DIR})
endif()
