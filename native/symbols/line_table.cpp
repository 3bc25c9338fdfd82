#include "symbols/line_table.h"

#include <dwarf.h>

#include <numeric>

namespace cudaext {

namespace {

bool is_octal(std::string_view digits) {
  return digits.size() == 3 && digits.find_first_not_of("01234567") == std::string_view::npos;
}

/// The compiler writes bytes outside ASCII as `\303`. Then ptxas takes the last of those
/// backslashes, if the file's own name has one, for the end of the directory.
std::string file_path(std::string_view directory, std::string_view name) {
  std::string written(name.starts_with('/') ? "" : directory);
  const size_t last = written.rfind('\\');
  const bool cut = last != std::string::npos && last + 4 == written.size() &&
                   is_octal(name.substr(0, 3)) && (name[0] == '2' || name[0] == '3');
  if (!written.empty() && !written.ends_with('/')) written += cut ? '\\' : '/';
  written += name;
  std::string path;
  for (size_t at = 0; at < written.size(); ++at) {
    const std::string digits = written.substr(at + 1, 3);
    const bool escape = written[at] == '\\' && is_octal(digits);
    path += escape ? static_cast<char>(std::stoi(digits, nullptr, 8)) : written[at];
    if (escape) at += digits.size();
  }
  return path;
}

}  // namespace

/// Runs one line program.
class LineTable::Parser {
 public:
  Parser(LineTable& table, std::vector<u32>& files, ByteSpan strings)
      : table_(table), files_(files), strings_(strings) {}

  void parse(Reader program) {
    const auto version = program.get<u16>();
    if (version < 2 || version > 4) program.fail("has version " + std::to_string(version));
    read_header(program.slice(program.get<u32>()), version);
    start_sequence();
    while (!program.done()) execute(program);
  }

 private:
  // Takes a call-site row, counted from 1 within the sequence, and a name. Zero: not inlined.
  static constexpr u8 kInlinedCall = 0x90;
  static constexpr u8 kFunctionName = 0x91;

  void read_header(Reader header, u16 version) {
    unit_ = header.get<u8>();
    header.take(version >= 4 ? 2 : 1);
    line_base_ = sign_extend(header.get<u8>(), 8);
    line_range_ = header.get<u8>();
    first_special_ = header.get<u8>();
    if (line_range_ == 0 || first_special_ == 0) header.fail("has a damaged header");
    operand_counts_ = header.take(first_special_ - 1);
    std::vector<std::string_view> directories{""};
    while (!directories.emplace_back(header.text()).empty()) {
    }
    for (std::string_view name; !(name = header.text()).empty();) {
      const u64 directory = header.uleb();
      header.uleb();
      header.uleb();
      files_.push_back(table_.files_.size());
      table_.files_.push_back(
          file_path(directory < directories.size() ? directories[directory] : "", name));
    }
    if (files_.empty()) {  // The table of PTX lines lists no file.
      files_.push_back(table_.files_.size());
      table_.files_.emplace_back("ptx");
    }
    if (header.left() >= 4) strings_base_ = header.get<u32>();
  }

  void start_sequence() {
    first_row_ = table_.rows_.size();
    depths_.clear();
    address_ = context_ = name_ = 0;
    file_ = line_ = 1;
  }

  void close_row() {
    if (table_.rows_.size() == first_row_) return;
    Row& last = table_.rows_.back();
    last.end = std::max(last.address, address_);
  }

  void add_row(const Reader& in) {
    close_row();
    if (file_ - 1 >= files_.size()) in.fail("names a file that it does not list");
    if (context_ > depths_.size()) in.fail("has an inlined call from nowhere");
    Row row{address_, address_, files_[file_ - 1], static_cast<u32>(line_), kNone, {}};
    depths_.push_back(context_ == 0 ? 0 : depths_[context_ - 1] + 1);
    if (depths_.back() > kMaxInlineDepth) in.fail("nests inlined calls too deeply");
    if (context_ != 0) {
      Reader names(strings_, "the table of inlined functions' names");
      names.seek(strings_base_ + name_);
      row.caller = first_row_ + context_ - 1;
      row.inlined = names.text();
    }
    table_.rows_.push_back(std::move(row));
  }

  void execute_extended(Reader in) {
    switch (in.get<u8>()) {
      case DW_LNE_end_sequence:
        close_row();
        return start_sequence();
      case DW_LNE_set_address:
        address_ = in.get<u64>();
        return;
      case kInlinedCall:
        context_ = in.uleb();
        [[fallthrough]];
      case kFunctionName:
        name_ = in.uleb();
        return;
      default:
        return;
    }
  }

  void execute(Reader& in) {
    const auto op = in.get<u8>();
    if (op >= first_special_) {
      address_ += (op - first_special_) / line_range_ * unit_;
      line_ += line_base_ + (op - first_special_) % line_range_;
      return add_row(in);
    }
    switch (op) {
      case 0:
        return execute_extended(in.slice(in.uleb()));
      case DW_LNS_copy:
        return add_row(in);
      case DW_LNS_advance_pc:
        address_ += in.uleb() * unit_;
        return;
      case DW_LNS_advance_line:
        line_ += in.sleb();
        return;
      case DW_LNS_set_file:
        file_ = std::max<u64>(1, in.uleb());  // The table of PTX lines says 0.
        return;
      case DW_LNS_const_add_pc:
        address_ += (255 - first_special_) / line_range_ * unit_;
        return;
      case DW_LNS_fixed_advance_pc:
        address_ += in.get<u16>();
        return;
      default:
        for (u8 count = operand_counts_[op - 1]; count > 0; --count) in.uleb();
    }
  }

  LineTable& table_;
  std::vector<u32>& files_;
  ByteSpan strings_;
  ByteSpan operand_counts_;
  u64 strings_base_ = 0, unit_ = 1;
  i64 line_base_ = 0;
  u8 line_range_ = 1, first_special_ = 1;
  u64 first_row_ = 0, address_ = 0, file_ = 1, line_ = 1, context_ = 0, name_ = 0;
  std::vector<u32> depths_;
};

LineTable::LineTable(ByteSpan section, ByteSpan strings) {
  for (Reader reader(section, "the line table"); !reader.done();) {
    Parser parser(*this, program_files_[reader.position()], strings);
    const auto length = reader.get<u32>();
    if (length != 0) parser.parse(reader.slice(length));
  }
  by_address_.resize(rows_.size());
  std::iota(by_address_.begin(), by_address_.end(), 0);
  std::ranges::stable_sort(by_address_, {}, [&](u32 index) { return rows_[index].address; });
}

u32 LineTable::file_index(u64 program, u64 number) const {
  const auto found = program_files_.find(program);
  if (found == program_files_.end() || number - 1 >= found->second.size()) return kNone;
  return found->second[number - 1];
}

std::vector<const LineTable::Row*> LineTable::rows_in(Range code) const {
  std::vector<const Row*> result;
  auto at = std::ranges::lower_bound(by_address_, code.low, {},
                                     [&](u32 index) { return rows_[index].address; });
  for (; at != by_address_.end() && rows_[*at].address < code.high; ++at) {
    result.push_back(&rows_[*at]);
  }
  return result;
}

const LineTable::Row* LineTable::row_at(LinkAddress address) const {
  const auto after = std::ranges::upper_bound(by_address_, address, {},
                                              [&](u32 index) { return rows_[index].address; });
  if (after == by_address_.begin()) return nullptr;
  const Row& row = rows_[*(after - 1)];
  return address < row.end ? &row : nullptr;
}

}  // namespace cudaext
