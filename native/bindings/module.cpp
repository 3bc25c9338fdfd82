#include "bindings/bindings.h"
#include "host/host_library.h"
#include "host/host_process.h"
#include "remote/stub.h"
#include "symbols/dwarf_reader.h"
#include "symbols/host_abi.h"
#include "symbols/names.h"
#include "symbols/translate.h"

namespace cudaext::bindings {

PYBIND11_MODULE(_native, module) {
  // pybind11 would refuse a message that is not UTF-8.
  static const py::handle error = py::exception<Error>(module, "Error").release();
  static const py::handle unavailable =
      py::exception<Unavailable>(module, "Unavailable", error).release();
  static const py::handle busy = py::exception<Busy>(module, "Busy", error).release();
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    const auto raise = [](py::handle kind, const std::string& text) {
      py::set_error(kind, py::cast(text));
    };
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Unavailable& it) {
      raise(unavailable, it.what());
    } catch (const Busy& it) {
      raise(busy, it.what());
    } catch (const Error& it) {
      raise(error, it.what());
    }
  });
  bind_rows(module);
  bind_engine(module);

  module.attr("FOCUS_THREAD") = Stub::kFocusThread;
  module.attr("INVENTED_ADDRESSES") = host::kInvented;
  module.attr("BUILTINS") = host::kBuiltins;
  module.attr("OLD_VALUE") = host::kOldValue;
  module.attr("NEW_VALUE") = host::kNewValue;
  module.attr("WINDOW_SIZE") = host::kWindowSize;
  module.def("trace_to", trace_to);
  module.def("trace", [](const std::string& kind, const std::string& text) { trace(kind, text); });
  module.def("check_launch_breaks",
             [](const std::string& text) { LaunchPolicy().set_breaks(text); });
  module.def("name_declarations", name_declarations);
  module.def("idle_symbols", idle_symbols);
  module.def("empty_symbols", empty_symbols);
  module.def("builtin_declarations", builtin_declarations);
  module.def("plain_name",
             [](const std::string& linkage_name) { return qualify(linkage_name).leaf; });
  module.def("full_name",
             [](const std::string& linkage_name) { return qualify(linkage_name).joined(); });
  module.def("exported_symbols", exported_symbols);
  module.def("embeds_gpu_code", embeds_gpu_code);
  module.def("load_libdwarf", load_libdwarf);
  module.def("read_vector_registers", read_vector_registers);
  module.def("write_vector_registers", write_vector_registers);
  module.def("signal_thread", [](int pid, int thread, int signal) { tgkill(pid, thread, signal); });
  module.def("call_in_process", [](int pid, u64 function, double timeout) {
    call_in_process(pid, function, Seconds(timeout));
  });
}

}  // namespace cudaext::bindings
