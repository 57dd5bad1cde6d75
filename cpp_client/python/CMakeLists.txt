find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(nativerl NO_EXTRAS nativerl.cc)
target_link_libraries(nativerl PRIVATE agent)
pybind11_add_module(cartpole_sim NO_EXTRAS ../examples/cartpole/cartpole.cc)

install(TARGETS nativerl cartpole_sim DESTINATION ${Python_SITEARCH})
