#include "symbols/dwarf_reader.h"

#include <dlfcn.h>
#include <libdwarf.h>
#include <sys/mman.h>

#include "symbols/elf_writer.h"
#include "util/file.h"

namespace cudaext {
namespace {

// gdb usually has elfutils' libdw loaded, which exports other functions under a dozen of libdwarf's
// names. So libdwarf is not linked, but opened with its own names bound first.
void* find_in_libdwarf(const char* name) {
  static void* const library =
      dlopen(CUDAEXT_LIBDWARF,
             RTLD_NOW | (dlsym(RTLD_DEFAULT, "dwarf_tag") != nullptr ? RTLD_DEEPBIND : 0));
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw NoLibdwarf(CUDAEXT_LIBDWARF " cannot be loaded");
  return function;
}
#define LIBDWARF(name)                                                                         \
  [] {                                                                                         \
    static const auto function = reinterpret_cast<decltype(&(name))>(find_in_libdwarf(#name)); \
    return function;                                                                           \
  }()

// The calls whose signatures changed when libdwarf left date-numbered versions behind.
#ifdef DW_LIBDWARF_VERSION_MAJOR
int open_dwarf(int fd, Dwarf_Debug* debug, Dwarf_Error* error) {
  return LIBDWARF(dwarf_init_b)(fd, DW_GROUPNUMBER_ANY, nullptr, nullptr, debug, error);
}
void close_dwarf(Dwarf_Debug debug) { LIBDWARF(dwarf_finish)(debug); }
void free_locations(Dwarf_Loc_Head_c head) { LIBDWARF(dwarf_dealloc_loc_head_c)(head); }
auto free_ranges() { return LIBDWARF(dwarf_dealloc_ranges); }
#else
int open_dwarf(int fd, Dwarf_Debug* debug, Dwarf_Error* error) {
  return LIBDWARF(dwarf_init_b)(fd, DW_DLC_READ, DW_GROUPNUMBER_ANY, nullptr, nullptr, debug,
                                error);
}
void close_dwarf(Dwarf_Debug debug) {
  Dwarf_Error error = nullptr;
  LIBDWARF(dwarf_finish)(debug, &error);
}
void free_locations(Dwarf_Loc_Head_c head) { LIBDWARF(dwarf_loc_head_c_dealloc)(head); }
auto free_ranges() { return LIBDWARF(dwarf_ranges_dealloc); }
#endif

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

/// libdwarf cannot apply CUDA relocations, so it is given a file in which none are left.
Descriptor linked_copy(const Cubin& cubin) {
  ElfWriter elf;
  for (const char* name :
       {".debug_info", ".debug_abbrev", ".debug_loc", ".debug_str", ".debug_ranges"}) {
    elf.add_section(name, cubin.linked(name));
  }
  Descriptor file(memfd_create("cudaext-dwarf", MFD_CLOEXEC), "cannot create a memory file");
  file.write(elf.finish());
  return file;
}

class Walker {
 public:
  explicit Walker(const Cubin& cubin) : file_(linked_copy(cubin)) {
    Dwarf_Debug debug = nullptr;
    if (found(open_dwarf(file_.get(), &debug, &error_))) debug_.reset(debug);
  }

  std::vector<Die> read_units() {
    std::vector<Die> units;
    while (debug_ && next_unit()) {
      Dwarf_Die root = nullptr;
      if (found(LIBDWARF(dwarf_siblingof_b)(debug_.get(), nullptr, 1, &root, &error_))) {
        units.push_back(read_die(Owned<Dwarf_Die>(root, LIBDWARF(dwarf_dealloc_die)).get(), 0));
      }
    }
    return units;
  }

 private:
  bool found(int status) {
    if (status != DW_DLV_ERROR) return status == DW_DLV_OK;
    const std::string cause = LIBDWARF(dwarf_errmsg)(error_);
    LIBDWARF(dwarf_dealloc_error)(debug_.get(), std::exchange(error_, nullptr));
    throw FormatError("its debug information is damaged (" + cause + ")");
  }

  bool next_unit() {
    Dwarf_Unsigned length = 0, type_offset = 0, next = 0;
    Dwarf_Half address_size = 0, offset_size = 0, extension = 0, type = 0;
    Dwarf_Off abbreviations = 0;
    Dwarf_Sig8 signature{};
    return found(LIBDWARF(dwarf_next_cu_header_d)(
        debug_.get(), 1, &length, &version_, &abbreviations, &address_size, &offset_size,
        &extension, &signature, &type_offset, &next, &type, &error_));
  }

  Die read_die(Dwarf_Die source, int depth) {
    if (depth > DebugInfo::kMaxDepth) throw FormatError("its debug information nests too deeply");
    Die die;
    Dwarf_Off offset = 0;
    found(LIBDWARF(dwarf_tag)(source, &die.tag, &error_));
    found(LIBDWARF(dwarf_dieoffset)(source, &offset, &error_));
    die.id = offset;
    read_attributes(source, die);
    if (const u64* ranges = die.get<u64>(DW_AT_ranges)) {
      die.set(DW_AT_ranges, read_ranges(source, *ranges));
    }
    Dwarf_Die next = nullptr;
    for (bool more = found(LIBDWARF(dwarf_child)(source, &next, &error_)); more;) {
      const Owned<Dwarf_Die> child(next, LIBDWARF(dwarf_dealloc_die));
      die.children.push_back(read_die(child.get(), depth + 1));
      more = found(LIBDWARF(dwarf_siblingof_b)(debug_.get(), child.get(), 1, &next, &error_));
    }
    return die;
  }

  void read_attributes(Dwarf_Die source, Die& die) {
    Dwarf_Attribute* list = nullptr;
    Dwarf_Signed count = 0;
    if (!found(LIBDWARF(dwarf_attrlist)(source, &list, &count, &error_))) return;
    std::vector<Owned<Dwarf_Attribute>> attributes;
    for (Dwarf_Attribute attribute : std::span(list, count)) {
      attributes.emplace_back(attribute, LIBDWARF(dwarf_dealloc_attribute));
    }
    LIBDWARF(dwarf_dealloc)(debug_.get(), list, DW_DLA_LIST);
    die.attributes.reserve(count);
    for (const auto& attribute : attributes) {
      Dwarf_Half name = 0;
      found(LIBDWARF(dwarf_whatattr)(attribute.get(), &name, &error_));
      if (name == DW_AT_MIPS_linkage_name) name = DW_AT_linkage_name;
      if (auto value = read_value(attribute.get(), name)) die.set(name, std::move(*value));
    }
  }

  std::optional<Die::Value> read_value(Dwarf_Attribute attribute, Dwarf_Half name) {
    Dwarf_Half form = 0;
    found(LIBDWARF(dwarf_whatform)(attribute, &form, &error_));
    const bool block = form == DW_FORM_block1 || form == DW_FORM_block2 || form == DW_FORM_block4 ||
                       form == DW_FORM_block || form == DW_FORM_exprloc;
    if (name == DW_AT_location || (block && name == DW_AT_data_member_location)) {
      return read_location(attribute, block);
    }
    if (block && name == DW_AT_const_value) return read_block(attribute);
    Dwarf_Unsigned number = 0;
    switch (form) {
      case DW_FORM_addr:
        found(LIBDWARF(dwarf_formaddr)(attribute, &number, &error_));
        return Die::Address{number};
      case DW_FORM_ref1:
      case DW_FORM_ref2:
      case DW_FORM_ref4:
      case DW_FORM_ref8:
      case DW_FORM_ref_udata:
      case DW_FORM_ref_addr:
        found(LIBDWARF(dwarf_global_formref)(attribute, &number, &error_));
        return Die::Reference{number};
      case DW_FORM_sec_offset:
        found(LIBDWARF(dwarf_global_formref)(attribute, &number, &error_));
        return u64{number};
      case DW_FORM_data1:
      case DW_FORM_data2:
      case DW_FORM_data4:
      case DW_FORM_data8:
      case DW_FORM_udata:
        found(LIBDWARF(dwarf_formudata)(attribute, &number, &error_));
        return u64{number};
      case DW_FORM_sdata: {
        Dwarf_Signed value = 0;
        found(LIBDWARF(dwarf_formsdata)(attribute, &value, &error_));
        return i64{value};
      }
      case DW_FORM_flag:
      case DW_FORM_flag_present: {
        Dwarf_Bool value = 0;
        found(LIBDWARF(dwarf_formflag)(attribute, &value, &error_));
        if (value == 0) return {};
        return Die::Flag{};
      }
      case DW_FORM_string:
      case DW_FORM_strp: {
        char* text = nullptr;
        if (!found(LIBDWARF(dwarf_formstring)(attribute, &text, &error_))) return {};
        return std::string(text);
      }
      default:
        return {};
    }
  }

  std::optional<Die::Value> read_block(Dwarf_Attribute attribute) {
    Dwarf_Block* block = nullptr;
    if (!found(LIBDWARF(dwarf_formblock)(attribute, &block, &error_))) return {};
    const auto* start = static_cast<const u8*>(block->bl_data);
    Bytes contents(start, start + block->bl_len);
    LIBDWARF(dwarf_dealloc)(debug_.get(), block, DW_DLA_BLOCK);
    return contents;
  }

  std::vector<Range> read_ranges(Dwarf_Die source, u64 offset) {
    Dwarf_Ranges* list = nullptr;
    Dwarf_Signed count = 0;
    Dwarf_Unsigned unused = 0;
    std::vector<Range> result;
    if (!found(LIBDWARF(dwarf_get_ranges_b)(debug_.get(), offset, source, &unused, &list, &count,
                                            &unused, &error_))) {
      return result;
    }
    for (const Dwarf_Ranges& entry : std::span(list, count)) {
      if (entry.dwr_type == DW_RANGES_ENTRY) result.push_back({entry.dwr_addr1, entry.dwr_addr2});
    }
    free_ranges()(debug_.get(), list, count);
    return result;
  }

  /// A location that libdwarf cannot decode costs that variable its value, not the module its
  /// symbols.
  std::vector<Die::Decoded> read_location(Dwarf_Attribute attribute, bool single) try {
    Dwarf_Loc_Head_c list = nullptr;
    Dwarf_Unsigned count = 0;
    std::vector<Die::Decoded> result;
    if (!found(LIBDWARF(dwarf_get_loclist_c)(attribute, &list, &count, &error_))) return result;
    const Owned<Dwarf_Loc_Head_c> owner(list, free_locations);
    for (Dwarf_Unsigned index = 0; index < count; ++index) {
      Dwarf_Small kind = 0, origin = 0;
      Dwarf_Unsigned low = 0, high = 0, length = 0, unused = 0;
      Dwarf_Bool unavailable = 0;
      Dwarf_Locdesc_c entry = nullptr;
      found(LIBDWARF(dwarf_get_locdesc_entry_d)(list, index, &kind, &low, &high, &unavailable,
                                                &unused, &unused, &length, &entry, &origin, &unused,
                                                &unused, &error_));
      Die::Decoded decoded{single ? Range{0, ~u64{0}} : Range{low, high}, {}};
      for (Dwarf_Unsigned at = 0; at < length; ++at) {
        Dwarf_Small code = 0;
        Dwarf_Unsigned first = 0, second = 0;
        found(LIBDWARF(dwarf_get_location_op_value_c)(entry, at, &code, &first, &second, &unused,
                                                      &unused, &error_));
        if (code != DW_OP_nop) decoded.operations.push_back({code, first, second});
      }
      if (!decoded.operations.empty()) result.push_back(std::move(decoded));
    }
    return result;
  } catch (const FormatError&) {
    return {};
  }

  Descriptor file_;
  Owned<Dwarf_Debug> debug_{nullptr, close_dwarf};
  Dwarf_Error error_ = nullptr;
  Dwarf_Half version_ = 0;
};

}  // namespace

std::string load_libdwarf() {
  find_in_libdwarf("dwarf_tag");
  return CUDAEXT_LIBDWARF;
}

DebugInfo::DebugInfo(const Cubin& cubin) : units_(Walker(cubin).read_units()) {
  for (const Die& unit : units_) index(unit);
}

void DebugInfo::index(const Die& die) {
  by_id_[die.id] = &die;
  for (const Die& child : die.children) index(child);
}

const Die* DebugInfo::follow(const Die& die, u16 attribute) const {
  const auto* reference = die.get<Die::Reference>(attribute);
  if (reference == nullptr) return nullptr;
  const auto found = by_id_.find(reference->id);
  return found == by_id_.end() ? nullptr : found->second;
}

const Die* DebugInfo::type_of(const Die& die) const {
  const Die* origin = follow(die, DW_AT_abstract_origin);
  const Die* type = follow(origin != nullptr ? *origin : die, DW_AT_type);
  for (int depth = 0; type != nullptr && depth < kMaxDepth; ++depth) {
    if (type->tag != DW_TAG_typedef && type->tag != DW_TAG_const_type &&
        type->tag != DW_TAG_volatile_type && type->tag != DW_TAG_restrict_type) {
      return type;
    }
    type = follow(*type, DW_AT_type);
  }
  return nullptr;
}

bool DebugInfo::is_const(const Die& die) const {
  const Die* type = follow(die, DW_AT_type);
  for (int depth = 0; type != nullptr && type->tag == DW_TAG_typedef && depth < kMaxDepth; ++depth)
    type = follow(*type, DW_AT_type);
  return type != nullptr && type->tag == DW_TAG_const_type;
}

std::optional<u64> DebugInfo::size_of(const Die* type) const {
  u64 elements = 1;
  for (int depth = 0; type != nullptr && depth < kMaxDepth; ++depth) {
    if (const u64* size = type->get<u64>(DW_AT_byte_size)) return elements * *size;
    if (type->tag == DW_TAG_pointer_type || type->tag == DW_TAG_reference_type ||
        type->tag == DW_TAG_rvalue_reference_type) {
      return elements * sizeof(u64);
    }
    if (type->tag != DW_TAG_array_type) break;
    for (const Die& bounds : type->children) {
      elements *= bounds.number(DW_AT_count, bounds.number(DW_AT_upper_bound, ~u64{0}) + 1);
    }
    type = type_of(*type);
  }
  return {};
}

}  // namespace cudaext
