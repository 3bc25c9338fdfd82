#include "gpu/sass.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

#include "gpu/execution.h"

namespace fake {
namespace {

using Text = std::string_view;
using Kind = Operand::Kind;
using Labels = std::map<Text, u64>;

std::string run_nvdisasm(const std::string& cubin) {
  const int file = memfd_create("cubin", 0);
  const bool written = write(file, cubin.data(), cubin.size()) == std::ssize(cubin);
  const std::string command = "\"${FAKE_CUDA_NVDISASM:-nvdisasm}\" " +
                              std::string(cubin.starts_with("\177ELF") ? "-c" : "-b SM90") +
                              " -ndf </dev/null /proc/self/fd/" + std::to_string(file);
  FILE* pipe = written ? popen(command.c_str(), "r") : nullptr;  // NOLINT(cert-env33-c)
  close(file);
  if (pipe == nullptr) throw std::runtime_error("cannot start nvdisasm");
  std::string listing;
  std::array<char, 1 << 16> chunk{};
  while (const size_t size = fread(chunk.data(), 1, chunk.size(), pipe))
    listing.append(chunk.data(), size);
  if (pclose(pipe) != 0) throw std::runtime_error("nvdisasm failed; is FAKE_CUDA_NVDISASM set?");
  return listing;
}

std::string listing_of(const std::string& cubin) {
  const char* cache = getenv("FAKE_CUDA_CACHE");  // NOLINT(concurrency-mt-unsafe)
  if (cache == nullptr) return run_nvdisasm(cubin);
  const std::string path =
      cache + ("/" + std::to_string(std::hash<std::string>{}(cubin)) + ".sass");
  if (std::ifstream cached(path); cached) return (std::ostringstream() << cached.rdbuf()).str();
  std::string listing = run_nvdisasm(cubin);
  // Other daemons may share the cache, and must not see half a file.
  const std::string draft = path + std::to_string(getpid());
  std::error_code ignored;
  std::filesystem::create_directories(cache, ignored);
  if ((std::ofstream(draft) << listing).flush()) std::filesystem::rename(draft, path, ignored);
  return listing;
}

bool eat(Text& text, Text prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Removes and returns the first word.
Text take(Text& text, Text separators) {
  text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
  const Text word = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(word.size());
  return word;
}

u64 integer(Text text) { return std::stoull(std::string(text), nullptr, 0); }

/// The number in a name like R12, where `last` is that of RZ or PT.
std::optional<u32> numbered(Text text, Text prefix, u32 last) {
  if (!eat(text, prefix) || text.empty()) return {};
  if (text[0] == 'Z' || text[0] == 'T') return last;
  if (isdigit(text[0]) == 0) return {};
  return integer(text);
}

std::optional<Predicate> parse_predicate(Text text) {
  const bool inverted = eat(text, "!");
  const bool uniform = eat(text, "U");
  const auto number = numbered(text, "P", kTruePredicate);
  if (!number) return {};
  return Predicate{*number, uniform, inverted};
}

/// The sum in the last brackets of `c[0x0][R2+0x210]` or `desc[UR4][R2.64+UR6+-0x8]`.
void parse_address(Text text, Operand& out) {
  text = text.substr(text.rfind('[') + 1);
  text = text.substr(0, text.find(']'));
  for (Text term; !(term = take(text, "+")).empty();) {
    if (const auto reg = numbered(term, "R", kZeroRegister)) {
      out.reg = *reg;
      out.wide = term.ends_with(".64");
    } else if (const auto uniform = numbered(term, "UR", kZeroUniform)) {
      out.uniform = *uniform;
    } else {
      out.value = integer(term);
    }
  }
}

Operand parse_operand(Text text) {
  Operand out;
  const std::string whole(text);
  out.negated = eat(text, "-");
  out.inverted = eat(text, "~");
  out.absolute = eat(text, "|");
  if (text.find('[') != Text::npos) {
    out.kind = eat(text, "c[") ? Kind::kConstant : Kind::kAddress;
    if (out.kind == Kind::kConstant) out.bank = integer(text);
    parse_address(text, out);
  } else if (const auto reg = numbered(text, "R", kZeroRegister)) {
    out.kind = Kind::kRegister;
    out.reg = *reg;
    if (const size_t halves = text.find(".H"); halves != Text::npos)
      out.name = text.substr(halves + 1, 5);
  } else if (const auto uniform = numbered(text, "UR", kZeroUniform)) {
    out.kind = Kind::kUniform;
    out.uniform = *uniform;
  } else if (const auto barrier = numbered(text, "B", 0)) {
    out.kind = Kind::kName;
    out.value = *barrier;
  } else if (text.starts_with("S") || text == "PR") {
    out.kind = Kind::kName;
    out.name = text;
  } else {
    out.negated = false;
    if (text.starts_with("0x")) out.value = integer(whole);
    out.real = text.ends_with("NAN") ? std::stod("nan") : std::strtod(whole.c_str(), nullptr);
  }
  return out;
}

Handler find_handler(Text opcode) {
  for (const Handlers* table :
       {&integer_handlers(), &floating_handlers(), &access_handlers(), &control_handlers()}) {
    if (const auto found = table->find(opcode); found != table->end()) return found->second;
  }
  // The uniform datapath differs only in its operands.
  return eat(opcode, "U") ? find_handler(opcode) : nullptr;
}

/// Throws std::logic_error, leaving the handler null, at anything it does not know.
void parse(Text text, const Labels& labels, std::optional<u64> relocated, Instruction& out) {
  if (eat(text, "@")) out.guard = parse_predicate(take(text, " ")).value_or(Predicate{});
  Text suffixes = take(text, " ");
  const Text opcode = take(suffixes, ".");
  for (Text suffix; !(suffix = take(suffixes, ".")).empty();) {
    out.modifiers.set(modifier_index(suffix));
  }
  for (Text word; !(word = take(text, ", ")).empty();) {
    if (const auto predicate = parse_predicate(word)) {
      out.predicates.push_back(*predicate);
      if (out.operands.size() < 2) ++out.leading;
    } else if (word.starts_with("`(") || word.starts_with("32@")) {
      out.operands.push_back(
          {.value = relocated ? *relocated : labels.at(word.substr(2, word.size() - 3))});
      if (word.find("((") != Text::npos) text.remove_prefix(text.find("))") + 2);
    } else {
      out.operands.push_back(parse_operand(word));
    }
  }
  out.handler = find_handler(opcode);
}

}  // namespace

std::map<std::string, std::vector<std::string>> disassemble(const std::string& cubin) {
  std::map<std::string, std::vector<std::string>> sections;
  std::istringstream listing(listing_of(cubin));
  std::vector<std::string>* section = &sections[""];
  for (std::string line; std::getline(listing, line);) {
    line.erase(0, line.find_first_not_of(" \t"));
    if (Text rest = line; eat(rest, ".section\t")) {
      section = &sections[std::string(take(rest, ","))];
    } else if (line.starts_with("/*") || line.ends_with(":")) {
      section->push_back(line);
    }
  }
  return sections;
}

std::vector<Instruction> decode(const std::vector<std::string>& lines, u64 base,
                                const std::map<u64, u64>& relocated) {
  std::vector<Instruction> code;
  Labels labels;
  for (Text line : lines) {
    if (eat(line, "/*")) {
      take(line, " ");
      line.remove_prefix(line.find_first_not_of(' '));
      code.emplace_back().text = take(line, ";");
    } else {
      labels[take(line, ":")] = base + code.size() * kInstructionSize;
    }
  }
  for (u64 index = 0; index < code.size(); ++index) {
    const auto value = relocated.find(index * kInstructionSize);
    try {
      parse(code[index].text, labels,
            value == relocated.end() ? std::nullopt : std::optional(value->second), code[index]);
    } catch (const std::logic_error&) {
      code[index].handler = nullptr;  // An error only if a warp gets there.
    }
  }
  return code;
}

std::vector<Instruction> decode_words(const std::string& words, const std::vector<u64>& addresses) {
  if (words.empty()) return {};
  std::vector<Instruction> code = decode(disassemble(words)[""], 0, {});
  for (size_t index = 0; index < code.size(); ++index) {
    if (code[index].text.find("BRA") != std::string::npos && code[index].handler != nullptr)
      code[index].operands.back().value += addresses.at(index) - index * kInstructionSize;
  }
  return code;
}

}  // namespace fake
