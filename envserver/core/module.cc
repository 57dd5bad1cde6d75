// The module envserver.core._compiled.
#include "binding.h"
// Python's header must come before all others.
#include "action_rows.h"
#include "actor.h"
#include "appender.h"
#include "closed_form.cc"  // So that the module is one translation unit.
#include "closed_form_binding.h"
#include "codecs.h"
#include "folder.h"
#include "info_table.h"
#include "mlp_binding.h"
#include "mlp_kernel.cc"
#include "result_reader.h"
#include "row_writer.h"
#include "turns_binding.h"

namespace envserver::core {
namespace {

#define METHOD(type, name) Class<type>::method<&type::name>(#name)
#define ADD(type, ...) Class<type>::add(module, "envserver.core._compiled." #type, {__VA_ARGS__})

Object create_module() {
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "_compiled", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  if (_import_array() < 0) throw PythonError();
  Object module(PyModule_Create(&definition));
  if (PyModule_AddIntConstant(module, "PRIVATE_VERSION", link::kPrivateVersion) < 0)
    throw PythonError();
  ADD(Turns, METHOD(Turns, close), METHOD(Turns, has_turn), METHOD(Turns, gone),
      METHOD(Turns, message), METHOD(Turns, post), METHOD(Turns, wake), METHOD(Turns, collect),
      METHOD(Turns, ready), METHOD(Turns, fileno), METHOD(Turns, drain), METHOD(Turns, await_turn),
      METHOD(Turns, answer), METHOD(Turns, call_while_waiting));
  ADD(ActionRows, METHOD(ActionRows, put), METHOD(ActionRows, get));
  ADD(RowWriter, METHOD(RowWriter, write));
  ADD(ValueCodec, METHOD(ValueCodec, put), METHOD(ValueCodec, get));
  ADD(TransitionCodec, METHOD(TransitionCodec, put), METHOD(TransitionCodec, get));
  ADD(TableCodec, METHOD(TableCodec, pack), METHOD(TableCodec, only_info));
  ADD(ResultReader, METHOD(ResultReader, read));
  ADD(Appender, METHOD(Appender, append));
  ADD(Folder, METHOD(Folder, fold));
  ADD(Mlp, METHOD(Mlp, forward));
  ADD(RowActor, METHOD(RowActor, act));
  ADD(PpoGradient, METHOD(PpoGradient, gradient));
  return module;
}

}  // namespace
}  // namespace envserver::core

PyMODINIT_FUNC PyInit__compiled() {
  return envserver::core::translating_errors(envserver::core::create_module);
}
