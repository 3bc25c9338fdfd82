#include "query/rows.h"

#include "symbols/names.h"

namespace cudaext {
namespace {

const LineTable::Row* row_at(Module& module, LinkAddress address) {
  const LineTable* lines = module.readable_lines();
  return lines != nullptr ? lines->row_at(address) : nullptr;
}

FunctionRow describe_function(const Module& module, const Function& function) {
  return {qualify(function.name).joined(), function.name, function.kernel,
          module.address_of(function.code.low)};
}

ModuleRow describe_module(Module& module, bool unloaded) {
  ModuleRow row{module.id(), module.origin(), unloaded, module.architecture(), module.level()};
  row.functions = module.functions().size();
  for (const Function& function : module.functions()) {
    if (module.is_loaded(function)) ++row.loaded_functions;
    if (!function.kernel || !row.first_kernel.empty()) continue;
    row.first_kernel = qualify(function.name).joined();
    if (const auto* first = row_at(module, function.code.low))
      row.source = module.lines().files()[first->file];
  }
  return row;
}

}  // namespace

std::optional<PlaceRow> describe_place(const CodePlace& place) {
  if (!place) return {};
  Module& module = *place.module;
  PlaceRow row{module.id(),
               qualify(place.function->name).joined(),
               place.function->name,
               place.function->kernel,
               module.address_of(place.function->code.low),
               module.architecture()};
  if (const LineTable::Row* line = row_at(module, place.link)) {
    row.file = module.lines().files()[line->file];
    row.line = line->line;
  }
  return row;
}

std::string kernel_name(const Catalog& catalog, const Grid& grid) {
  const CodePlace place = catalog.place(grid.device, grid.entry);
  return place ? qualify(place.function->name).joined() : hex(grid.entry);
}

std::vector<Grid> ancestors(Device& device, Grid grid) {
  constexpr size_t kDeepest = 64;  // CUDA allows 24; a damaged dump can hold a cycle.
  std::vector<Grid> found;
  try {
    while (grid.parent && found.size() < kDeepest)
      found.push_back(grid = device.grid(grid.device, *grid.parent));
  } catch (const Unavailable&) {
    return found;
  } catch (const DriverError&) {
    return found;
  }
  return found;
}

std::vector<KernelRow> describe_kernels(const Program& program) {
  std::vector<KernelRow> rows;
  const Warp* last = nullptr;
  for (const Warp& warp : program.device.warps()) {
    if (last == nullptr || last->grid != warp.grid || last->id.device != warp.id.device) {
      const Grid grid = program.device.grid(warp.id.device, warp.grid);
      rows.push_back({grid, kernel_name(program.catalog, grid)});
    }
    if (last == nullptr || !last->same_block(warp)) ++rows.back().blocks;
    rows.back().threads += std::popcount(warp.valid);
    last = &warp;
  }
  std::set<std::pair<u32, i64>> listed;
  for (const KernelRow& row : rows) listed.emplace(row.grid.device, row.grid.id);
  for (size_t index = 0, resident = rows.size(); index < resident; ++index) {
    for (const Grid& grid : ancestors(program.device, rows[index].grid)) {
      if (listed.emplace(grid.device, grid.id).second)
        rows.push_back({grid, kernel_name(program.catalog, grid)});
    }
  }
  return rows;
}

std::vector<ModuleRow> describe_modules(const Catalog& catalog) {
  std::vector<ModuleRow> rows;
  for (const auto& module : catalog.modules()) rows.push_back(describe_module(*module, false));
  for (const auto& module : catalog.retired()) rows.push_back(describe_module(*module, true));
  return rows;
}

Module& module_by_id(const Catalog& catalog, u32 id) {
  const auto loaded = std::ranges::find(catalog.modules(), id, &Module::id);
  if (loaded != catalog.modules().end()) return **loaded;
  const auto retired = std::ranges::find(catalog.retired(), id, &Module::id);
  if (retired == catalog.retired().end()) throw Unavailable("that module has been unloaded");
  return **retired;
}

std::vector<FunctionRow> describe_functions(const Module& module) {
  std::vector<FunctionRow> rows;
  for (const Function& function : module.functions())
    rows.push_back(describe_function(module, function));
  return rows;
}

std::vector<LineRow> describe_lines(Module& module, const std::string& file) {
  const LineTable& lines = module.lines();
  std::vector<LineRow> rows;
  for (const Function& function : module.functions()) {
    std::set<u32> numbers;
    for (const LineTable::Row* row : lines.rows_in(function.code)) {
      const std::string& path = lines.files()[row->file];
      if (path == file || path.ends_with("/" + file)) numbers.insert(row->line);
    }
    for (const u32 number : numbers) rows.push_back({number, describe_function(module, function)});
  }
  return rows;
}

std::vector<VariableRow> describe_variables(const Catalog& catalog,
                                            const std::function<bool(const DataSymbol&)>& wanted) {
  std::vector<VariableRow> rows;
  for (const auto& module : catalog.modules()) {
    for (const DataSymbol& symbol : module->variables()) {
      if (!wanted(symbol) || module->origin().system) continue;
      const LineTable* lines = module->readable_lines();
      rows.push_back({qualify(symbol.name).joined(), module->origin().device, symbol.range.low,
                      symbol.range.high - symbol.range.low,
                      lines != nullptr ? lines->files() : std::vector<std::string>()});
    }
  }
  return rows;
}

std::pair<std::vector<std::string>, u32> describe_ptx(const CodePlace& place) {
  if (!place) return {};
  const Cubin& cubin = place.module->cubin();
  const LineTable table(cubin.linked(".nv_debug_line_sass"), {});
  const LineTable::Row* row = table.row_at(place.link);
  // A linked module has one text for each of its parts, in a section named like the file.
  ByteSpan text = row != nullptr ? cubin.section(table.files()[row->file]) : ByteSpan{};
  if (text.empty()) text = cubin.section(".nv_debug_ptx_txt");
  std::vector<std::string> lines;
  for (Reader reader(text, "the embedded PTX"); !reader.done();) lines.emplace_back(reader.text());
  return {lines, row != nullptr ? row->line : 0};
}

}  // namespace cudaext
