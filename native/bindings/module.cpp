#include "bindings/bindings.h"
#include "session/host_library.h"
#include "session/host_process.h"
#include "symbols/host_abi.h"
#include "symbols/names.h"
#include "symbols/translate.h"

namespace cudaext::bindings {
namespace {

PyObject* interrupt_check = nullptr;  // Kept for the life of the process.

}  // namespace

void check_interrupt() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  if (interrupt_check != nullptr) py::handle{interrupt_check}();
}

PYBIND11_MODULE(_native, module) {
  const auto& error = py::register_exception<Error>(module, "Error");
  py::register_exception<Unavailable>(module, "Unavailable", error);
  bind_rows(module);
  py::class_<Engine> engine(module, "Engine");
  engine.def(py::init<const std::string&>()).def("socket_path", &Engine::socket_path);
  bind_control(engine);
  bind_queries(engine);

  module.attr("FOCUS_THREAD") = Stub::kFocusThread;
  module.attr("RECORD_LAUNCH_STACKS") =
      u32{CUDBG_DEBUGGER_CAPABILITY_COLLECT_CPU_CALL_STACK_FOR_KERNEL_LAUNCHES};
  module.attr("ATTACH_NOT_POSSIBLE") = u32{CUDBG_ERROR_ATTACH_NOT_POSSIBLE};
  module.attr("INVENTED_ADDRESSES") = host::kInvented;
  module.def("set_interrupt_check",
             [](py::function check) { interrupt_check = check.release().ptr(); });
  module.def("idle_symbols", idle_symbols);
  module.def("empty_symbols", empty_symbols);
  module.def("builtin_declarations", builtin_declarations);
  module.def("plain_name",
             [](const std::string& linkage_name) { return qualify(linkage_name).leaf; });
  module.def("exported_symbols", exported_symbols);
  module.def("embeds_gpu_code", embeds_gpu_code);
  module.def("read_vector_registers", read_vector_registers);
  module.def("write_vector_registers", write_vector_registers);
  module.def("has_unseen_interrupt", has_unseen_interrupt);
  module.def("call_in_process", [](int pid, u64 function, double timeout) {
    call_in_process(pid, function, Seconds(timeout));
  });
}

}  // namespace cudaext::bindings
