#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "symbols/cfi.h"
#include "symbols/dwarf_reader.h"
#include "symbols/line_table.h"
#include "symbols/register_map.h"

namespace cudaext {

/// The PTX registers that make up one variable, lowest bytes first.
struct SlotPart {
  std::string name;
  u32 size = 0;
  auto operator<=>(const SlotPart&) const = default;
};
using Slot = std::vector<SlotPart>;

/// What translating a function decided, which the view must then serve.
struct FrameLayout {
  std::vector<Slot> slots;
  LinkAddress body = 0;  ///< The end of the prologue.
  u64 result_size = 0;
  std::array<bool, 2> result_is_float{};  ///< For each 8-byte half of the result.
};

/// One cubin in one context: its functions, where they are loaded, and its debug tables, each of
/// which is read when it is first wanted and throws FormatError if it is damaged.
class Module {
 public:
  struct Origin {
    u32 device = 0;
    u64 context = 0;
    u64 handle = 0;
    bool system = false;  ///< One of the driver's own.
  };

  /// `fetch` gives the image, and may be called again later. Throws FormatError.
  Module(u32 id, Origin origin, std::function<Bytes()> fetch);

  u32 id() const { return id_; }
  const Origin& origin() const { return origin_; }
  u32 architecture() const { return architecture_; }
  DebugLevel level() const { return level_; }
  bool launches_from_device() const { return launches_from_device_; }
  const std::vector<Function>& functions() const { return functions_; }
  const std::vector<DataSymbol>& variables() const { return variables_; }
  const Function* function_at(LinkAddress address) const;

  const std::map<u32, u64>& loaded_sections() const { return loaded_; }
  void load_section(u32 section, u64 address) { loaded_[section] = address; }
  bool is_loaded(const Function& function) const;
  /// Where `address` is on the GPU; 0 if its section is not loaded.
  u64 address_of(LinkAddress address) const;

  const Cubin& cubin();
  const LineTable& lines();
  /// Null where the table is damaged, which publishing the module reports.
  const LineTable* readable_lines();
  const DebugInfo& debug_info();
  const RegisterMap& register_map();
  /// Null if the caller of code at `address` cannot be found.
  const UnwindRow* unwind_row(LinkAddress address);
  std::span<const Parameter> parameters(const Function& kernel);
  /// Filled in by translation.
  std::map<const Function*, FrameLayout> layouts;
  /// So is this: each stretch of an inlined call's code, as loaded. Outer calls come first.
  std::map<const Function*, std::vector<Range>> inlined;

  /// Frees the image, to be fetched again if it is wanted.
  void drop_image() { cubin_.reset(); }
  /// Frees all but names and lines, which explain breakpoints after the module has gone.
  void retire();

 private:
  u32 id_;
  Origin origin_;
  std::function<Bytes()> fetch_;
  u32 architecture_ = 0;
  DebugLevel level_ = DebugLevel::kNone;
  bool launches_from_device_ = false;
  std::vector<Function> functions_;
  std::vector<DataSymbol> variables_;
  std::map<u32, u64> loaded_;

  std::optional<Cubin> cubin_;
  std::optional<LineTable> lines_;
  std::optional<DebugInfo> debug_info_;
  std::optional<RegisterMap> register_map_;
  std::optional<CallFrameInfo> call_frames_;
  std::map<LinkAddress, std::optional<UnwindRow>> unwind_rows_;
  std::optional<std::map<u32, std::vector<Parameter>>> parameters_;
};

}  // namespace cudaext
