#pragma once

#include "query/scan.h"

namespace cudaext {

// Plain descriptions of the program, for the plugin to keep and print.

struct PlaceRow {
  u32 module = 0;
  std::string function;  ///< Demangled, without parameters.
  std::string linkage_name;
  bool kernel = false;
  u64 entry = 0;
  u32 architecture = 0;
  std::optional<std::string> file;
  u32 line = 0;
};
std::optional<PlaceRow> describe_place(const CodePlace& place);

struct KernelRow {
  Grid grid;
  std::string name;
  u64 blocks = 0;  ///< Resident, like the threads.
  u64 threads = 0;
};
/// Those that have resident threads, then their ancestors that have none.
std::vector<KernelRow> describe_kernels(const Program& program);
/// Its parent, grandparent and so on, as far as the GPU still knows them.
std::vector<Grid> ancestors(Device& device, Grid grid);
std::string kernel_name(const Catalog& catalog, const Grid& grid);

struct FunctionRow {
  std::string name;
  std::string linkage_name;
  bool kernel = false;
  u64 address = 0;  ///< 0 if it has not been loaded.
};
struct ModuleRow {
  u32 id = 0;
  Module::Origin origin;
  bool unloaded = false;
  u32 architecture = 0;
  DebugLevel level = DebugLevel::kNone;
  size_t functions = 0;
  size_t loaded_functions = 0;
  std::string first_kernel;
  std::optional<std::string> source;
};
/// Loaded modules, then those that are remembered.
std::vector<ModuleRow> describe_modules(const Catalog& catalog);
/// Throws Unavailable.
Module& module_by_id(const Catalog& catalog, u32 id);
std::vector<FunctionRow> describe_functions(const Module& module);

struct LineRow {
  u32 line = 0;
  FunctionRow function;
};
/// The lines that have code in files whose path is, or ends in, `file`.
std::vector<LineRow> describe_lines(Module& module, const std::string& file);

struct VariableRow {
  std::string name;  ///< Demangled.
  u32 device = 0;
  u64 address = 0;
  u64 size = 0;
  std::vector<std::string> sources;  ///< Of its module, if that has lines.
};
/// Global, constant and managed variables, in all loaded modules.
std::vector<VariableRow> describe_variables(const Catalog& catalog,
                                            const std::function<bool(const DataSymbol&)>& wanted);

/// The PTX that the module embeds, and the line in it of `address` (0 if not known).
std::pair<std::vector<std::string>, u32> describe_ptx(const CodePlace& place);

}  // namespace cudaext
