#pragma once

#include <set>

#include "symbols/dwarf_writer.h"
#include "symbols/module.h"
#include "symbols/names.h"

namespace cudaext {

/// A named place inside a function, so that a pending breakpoint can name an offset.
struct Label {
  std::string function;  ///< A plain identifier, or a linkage name.
  u64 offset = 0;
  std::string name() const { return "offset_" + hex(offset); }
  bool operator==(const Label&) const = default;
};

struct TranslationOptions {
  /// Source files to be read from somewhere else than where the compiler saw them.
  std::map<std::string, std::string> sources;
  std::vector<Label> labels;
};

/// Collects one compilation unit for gdb: its entries by namespace, its files and its lines.
class UnitBuilder {
 public:
  UnitBuilder(Module& module, const TranslationOptions& options)
      : module_(module), options_(options) {}

  /// A name that must not become a namespace, because a class has it.
  void reserve_class(const std::string& name) { classes_.insert(name); }
  /// Adds `die` at the top level, or in the namespaces of `linkage_name`. Cubins have none.
  void add(Die die, const std::string& linkage_name = "");
  /// Gives `die` the addresses of `function`, and the unit its lines. `body` gets a row if it has
  /// none, as gdb takes a function's second row for the end of its prologue.
  void place(Die& die, const Function& function, LinkAddress body);
  /// The number in this unit of one of the line table's files.
  u64 file_number(u32 index);
  /// An id that no entry read from a cubin has.
  u64 fresh_id() { return ++last_id_; }
  void write(const std::string& producer, DwarfWriter& out);

 private:
  struct Scope {
    std::vector<Die> entries;
    std::map<std::string, Scope> inner;
  };
  static void flatten(Scope& scope, Die& into);
  void anchor_sections(Die& unit);

  Module& module_;
  const TranslationOptions& options_;
  Scope top_;
  std::set<std::string> classes_;
  std::vector<std::string> files_;
  std::map<u32, u64> file_numbers_;
  std::vector<DwarfWriter::Sequence> sequences_;
  std::vector<Range> code_;
  u64 last_id_ = u64{1} << 48;
};

}  // namespace cudaext
