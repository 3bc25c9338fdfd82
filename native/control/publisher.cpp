#include "control/publisher.h"

#include <unistd.h>

#include "symbols/translate.h"
#include "util/file.h"

namespace cudaext {
namespace {

bool has_function(const Module& module, const std::string& word) {
  return std::ranges::any_of(module.functions(), [&](const Function& function) {
    return module.is_loaded(function) && mentions(function.name, word);
  });
}

}  // namespace

void Publisher::set_interest(Interest interest, const Catalog& catalog) {
  if (interest == interest_) return;
  for (const auto& module : catalog.modules()) {
    State& state = states_[module->id()];
    state.sections_seen = 0;
    for (const Label& label : interest.labels) {
      if (std::ranges::count(interest_.labels, label) == 0 && has_function(*module, label.function))
        withdraw(state);
    }
  }
  interest_ = std::move(interest);
  reviewed_.reset();
}

void Publisher::require(const Module& module) {
  State& state = states_[module.id()];
  if (std::exchange(state.wanted, true)) return;
  state.sections_seen = 0;
  reviewed_.reset();
}

void Publisher::refresh_source(const std::string& path, const Catalog& catalog) {
  for (const auto& module : catalog.modules()) {
    State& state = states_[module->id()];
    const LineTable* lines = state.files.empty() ? nullptr : module->readable_lines();
    if (lines != nullptr && std::ranges::count(lines->files(), path) != 0) withdraw(state);
  }
}

void Publisher::withdraw(State& state) {
  any_stale_ |= !state.files.empty();
  state = {state.wanted};
  reviewed_.reset();
}

bool Publisher::interesting(Module& module) const {
  if (module.origin().system) return false;
  if (module.level() == DebugLevel::kFull) return true;
  for (const std::string& word : interest_.words) {
    if (has_function(module, word)) return true;
  }
  if (module.level() == DebugLevel::kNone || (interest_.words.empty() && interest_.files.empty()))
    return false;
  const LineTable* lines = module.readable_lines();
  if (lines == nullptr) return false;
  for (const std::string& path : lines->files()) {
    if (std::ranges::count(interest_.files, path.substr(path.rfind('/') + 1)) != 0) return true;
  }
  return std::ranges::any_of(lines->rows_in({0, ~u64{0}}), [&](const LineTable::Row* row) {
    return !row->inlined.empty() &&
           std::ranges::any_of(interest_.words, [&](const std::string& word) {
             return mentions(row->inlined, word);
           });
  });
}

void Publisher::review(const Catalog& catalog) {
  if (reviewed_ == catalog.generation()) return;
  for (const u64 address : interest_.addresses) {
    for (const CodePlace& place : catalog.places(address)) require(*place.module);
  }
  std::map<u32, State> loaded;
  any_pending_ = false;
  for (const auto& module : catalog.modules()) {
    State& state = loaded[module->id()] = std::exchange(states_[module->id()], {});
    const size_t sections = module->loaded_sections().size();
    if (std::exchange(state.sections_seen, sections) != sections) {
      state.wanted = state.wanted || interesting(*module);
      state.pending =
          state.wanted && std::ranges::any_of(module->functions(), [&](const Function& f) {
            return module->is_loaded(f) && !state.shown.contains(&f);
          });
      if (!state.wanted) module->drop_image();
    }
    any_pending_ |= state.pending;
  }
  for (auto& entry : states_) withdraw(entry.second);
  states_ = std::move(loaded);
  reviewed_ = catalog.generation();
}

bool Publisher::has_shown(const CodePlace& place) const {
  const auto state = states_.find(place.module->id());
  return state != states_.end() && state->second.shown.contains(place.function);
}

bool Publisher::has_work(const Catalog& catalog) {
  review(catalog);
  return any_pending_ || any_stale_;
}

std::vector<Publisher::Pending> Publisher::pending(const Catalog& catalog) {
  review(catalog);
  std::vector<Pending> result;
  for (const auto& module : catalog.modules()) {
    if (!states_[module->id()].pending) continue;
    result.push_back({module->id(), {}});
    if (const LineTable* lines = module->readable_lines()) result.back().sources = lines->files();
  }
  return result;
}

std::string Publisher::publish(const Catalog& catalog, u32 id, const std::string& path,
                               std::map<std::string, std::string> sources) {
  const auto found = std::ranges::find(catalog.modules(), id, &Module::id);
  if (found == catalog.modules().end()) throw Unavailable("that module has been unloaded");
  Module& module = **found;
  State& state = states_[id];
  state.pending = false;
  reviewed_.reset();
  std::set<const Function*> functions;
  for (const Function& function : module.functions()) {
    if (module.is_loaded(function) && !state.shown.contains(&function)) functions.insert(&function);
  }
  std::string complaint;
  Bytes symbols;
  try {
    symbols = translate(module, functions, {std::move(sources), interest_.labels});
  } catch (const FormatError& error) {
    const bool sound = dynamic_cast<const NoLibdwarf*>(&error) != nullptr;
    complaint = "The debug information of GPU module " + std::to_string(id) +
                " cannot be translated: " + error.what() +
                ". Its functions have names but no lines or variables; " +
                (sound ? "install libdwarf, and restart gdb." : "try rebuilding it.");
    symbols = translate_names(module, functions);
  }
  try {
    write_file(path, symbols);
  } catch (const Error&) {
    unlink(path.c_str());
    failed_.insert(id);
    throw;
  }
  state.shown.merge(functions);
  state.files.push_back(path);
  if (complaint == std::exchange(state.complaint, complaint)) return {};
  return complaint;
}

void Publisher::retry() {
  for (const u32 id : std::exchange(failed_, {})) {
    if (states_.contains(id)) states_[id].sections_seen = 0;
    reviewed_.reset();
  }
}

std::vector<std::string> Publisher::take_files() {
  any_stale_ = false;
  std::vector<std::string> files;
  for (const auto& [id, state] : states_)
    files.insert(files.end(), state.files.begin(), state.files.end());
  return files;
}

void Publisher::reset() {
  for (auto& entry : states_) withdraw(entry.second);
  states_.clear();
  reviewed_.reset();
  any_pending_ = false;
}

}  // namespace cudaext
