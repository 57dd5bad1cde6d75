// The module envserver.core._compiled.
#include "binding.h"
// Python's header must come before all others.
#include "batches.h"
#include "codecs.h"
#include "info_batcher.h"
#include "info_table.h"
#include "plain_tower.cc"  // So that the module is one translation unit.
#include "sides.h"
#include "small_frames.h"
#include "steady_step.h"
#include "steppers.h"
#include "tower_binding.h"
#include "turns_binding.h"

namespace envserver::core {
namespace {

#define METHOD(type, name) Class<type>::method<&type::name>(#name)
#define ADD(type, ...) Class<type>::add(module, "envserver.core._compiled." #type, {__VA_ARGS__})

// For all of this thread's arrays from now on.
PyObject* keep_large_blocks(PyObject*, PyObject*) {
  return translating_errors(
      [] { return Object(PyDataMem_SetHandler(LargeBlocks::make_handler())), none(); });
}

Object create_module() {
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "_compiled", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  static PyMethodDef functions[] = {{"keep_large_blocks", keep_large_blocks, METH_NOARGS, ""}, {}};
  if (_import_array() < 0) throw PythonError();
  Object module(PyModule_Create(&definition));
  if (PyModule_AddFunctions(module, functions) < 0 ||
      PyModule_AddIntConstant(module, "LINK_VERSION", link::kVersion) < 0 ||
      PyModule_AddIntConstant(module, "LARGE_BLOCK_BYTES", LargeBlocks::kLeastBytes) < 0)
    throw PythonError();
  ADD(Turns, METHOD(Turns, post), METHOD(Turns, post_all), METHOD(Turns, call),
      METHOD(Turns, ready), METHOD(Turns, gone), METHOD(Turns, turn), METHOD(Turns, take),
      METHOD(Turns, message), METHOD(Turns, drain), METHOD(Turns, close), METHOD(Turns, set_asleep),
      METHOD(Turns, wait), METHOD(Turns, collect_all), METHOD(Turns, await_turn),
      METHOD(Turns, answer), METHOD(Turns, spins), METHOD(Turns, gave_way),
      METHOD(Turns, driver_cpu), METHOD(Turns, answer_lock_steps));
  ADD(Columns, METHOD(Columns, fill), METHOD(Columns, copies));
  ADD(RowWriter, METHOD(RowWriter, write));
  ADD(BatchWriter, METHOD(BatchWriter, write));
  ADD(SteadyStep, METHOD(SteadyStep, step));
  ADD(NativeStepper, METHOD(NativeStepper, step));
  ADD(SingleStepper, METHOD(SingleStepper, step));
  ADD(VectorStepper, METHOD(VectorStepper, step));
  ADD(ValueCodec, METHOD(ValueCodec, put), METHOD(ValueCodec, get));
  ADD(TransitionCodec, METHOD(TransitionCodec, put), METHOD(TransitionCodec, get));
  ADD(TableCodec, METHOD(TableCodec, pack), METHOD(TableCodec, only_info));
  ADD(InfoBatcher, METHOD(InfoBatcher, batch));
  ADD(SidesCodec, METHOD(SidesCodec, pack), METHOD(SidesCodec, unpack));
  ADD(SmallFrames, METHOD(SmallFrames, send), METHOD(SmallFrames, spin),
      METHOD(SmallFrames, receive));
  ADD(Tower, METHOD(Tower, forward), METHOD(Tower, backward));
  return module;
}

}  // namespace
}  // namespace envserver::core

PyMODINIT_FUNC PyInit__compiled() {
  return envserver::core::translating_errors(envserver::core::create_module);
}
