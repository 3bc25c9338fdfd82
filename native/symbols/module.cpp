#include "symbols/module.h"

namespace cudaext {
namespace {

template <typename Table, typename Read>
const Table& once(std::optional<Table>& table, Read read) {
  if (!table) table = read();
  return *table;
}

}  // namespace

Module::Module(u32 id, Origin origin, std::function<Bytes()> fetch)
    : id_(id), origin_(origin), fetch_(std::move(fetch)) {
  const Cubin& image = cubin();
  architecture_ = image.architecture();
  level_ = image.level();
  launches_from_device_ = image.launches_from_device();
  functions_ = image.functions();
  if (!origin.system) variables_ = image.data_symbols();
  loaded_ = image.loaded_sections();
}

const Function* Module::function_at(LinkAddress address) const {
  const auto after = std::ranges::upper_bound(functions_, address, {},
                                              [](const Function& f) { return f.code.low; });
  return after != functions_.begin() && (after - 1)->code.contains(address) ? &*(after - 1)
                                                                            : nullptr;
}

bool Module::is_loaded(const Function& function) const {
  return loaded_.contains(section_of(function.code.low));
}

u64 Module::address_of(LinkAddress address) const {
  const auto found = loaded_.find(section_of(address));
  return found == loaded_.end() ? 0 : found->second + static_cast<u32>(address);
}

const Cubin& Module::cubin() {
  if (!cubin_) {
    if (!fetch_) throw Unavailable("its module has been unloaded");
    cubin_.emplace(fetch_());
  }
  return *cubin_;
}

const LineTable& Module::lines() {
  return once(lines_, [&] {
    if (level_ == DebugLevel::kNone || !fetch_) return LineTable();
    return LineTable(cubin().linked(".debug_line"), cubin().section(".debug_str"));
  });
}

const LineTable* Module::readable_lines() try { return &lines(); } catch (const FormatError&) {
  return nullptr;
}

const DebugInfo& Module::debug_info() {
  return once(debug_info_,
              [&] { return level_ == DebugLevel::kFull ? DebugInfo(cubin()) : DebugInfo(); });
}

const RegisterMap& Module::register_map() {
  return once(register_map_,
              [&] { return RegisterMap(cubin().section(".nv_debug_info_reg_sass")); });
}

const UnwindRow* Module::unwind_row(LinkAddress address) {
  const auto [found, added] = unwind_rows_.try_emplace(address);
  if (added) {
    found->second = once(call_frames_, [&] {
                      return CallFrameInfo(cubin().linked(".debug_frame"));
                    }).row(address);
  }
  return found->second ? &*found->second : nullptr;
}

std::span<const Parameter> Module::parameters(const Function& kernel) {
  const auto& all = once(parameters_, [&] { return cubin().parameters(); });
  const auto found = all.find(section_of(kernel.code.low));
  if (!kernel.kernel || found == all.end()) return {};
  return found->second;
}

void Module::retire() {
  fetch_ = nullptr;
  cubin_.reset();
  debug_info_.reset();
  register_map_.reset();
  call_frames_.reset();
  unwind_rows_.clear();
  layouts.clear();
  inlined.clear();
}

}  // namespace cudaext
