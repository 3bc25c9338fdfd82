#pragma once

#include <deque>

#include "symbols/module.h"

namespace cudaext {

/// A place in loaded GPU code.
struct CodePlace {
  Module* module = nullptr;
  const Function* function = nullptr;
  LinkAddress link = 0;
  explicit operator bool() const { return function != nullptr; }
  u64 offset() const { return link - function->code.low; }
};

/// The modules of one program, and the way from an address to their code.
class Catalog {
 public:
  /// Unloaded modules that are remembered, newest last.
  static constexpr size_t kMaxRetired = 256;

  Module& add(Module::Origin origin, std::function<Bytes()> fetch);
  void load_section(Module& module, u32 section, u64 address);
  void retire(const std::function<bool(const Module&)>& unloaded);

  const std::vector<std::unique_ptr<Module>>& modules() const { return modules_; }
  const std::deque<std::unique_ptr<Module>>& retired() const { return retired_; }
  Module* find(u32 device, u64 handle) const;
  /// Devices can have code at the same address; there is one place for each that does.
  std::vector<CodePlace> places(u64 address) const;
  CodePlace place(u32 device, u64 address) const;
  /// Changes whenever code is loaded or unloaded.
  u64 generation() const { return generation_; }

 private:
  struct Mapping {
    Module* module;
    u32 section;
  };
  std::vector<std::unique_ptr<Module>> modules_;
  std::deque<std::unique_ptr<Module>> retired_;
  std::map<u32, std::map<u64, Mapping>> by_device_;
  u32 next_id_ = 1;
  u64 generation_ = 0;
};

}  // namespace cudaext
