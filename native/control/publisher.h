#pragma once

#include "symbols/catalog.h"
#include "symbols/unit_builder.h"

namespace cudaext {

/// What the user's breakpoints could match, in modules that gdb has not been shown.
struct Interest {
  std::vector<std::string> words;  ///< Identifiers, or whole linkage names.
  std::vector<std::string> files;  ///< Base names.
  std::vector<u64> addresses;
  std::vector<Label> labels;
  bool operator==(const Interest&) const = default;
};

/// Decides which loaded functions gdb should have symbols for, and keeps count of the files.
///
/// A module built with -G is always shown. Any other is shown once a breakpoint may match it or a
/// stop lands in it. Functions that the driver loads later each come in a further file.
class Publisher {
 public:
  void set_interest(Interest interest, const Catalog& catalog);
  /// Shows this module, whatever the interest.
  void require(const Module& module);
  /// Makes again the files that name the source file `path`.
  void refresh_source(const std::string& path, const Catalog& catalog);
  bool has_shown(const CodePlace& place) const;
  /// Whether there are files to add or remove.
  bool has_work(const Catalog& catalog);

  struct Pending {
    u32 module = 0;
    std::vector<std::string> sources;
  };
  std::vector<Pending> pending(const Catalog& catalog);
  /// Writes the module's next symbol file. Returns a complaint, once, if that has names alone.
  std::string publish(const Catalog& catalog, u32 module, const std::string& path,
                      std::map<std::string, std::string> sources);
  /// Makes pending again the modules whose files could not be written.
  void retry();
  /// The files that gdb should have now. It is taken to drop any others.
  std::vector<std::string> take_files();
  /// The run is over: all files are stale.
  void reset();

 private:
  struct State {
    bool wanted = false;
    std::set<const Function*> shown;
    std::vector<std::string> files;
    std::string complaint;
    size_t sections_seen = 0;
    bool pending = false;
  };
  void review(const Catalog& catalog);
  bool interesting(Module& module) const;
  void withdraw(State& state);

  Interest interest_;
  std::map<u32, State> states_;
  bool any_stale_ = false;
  std::set<u32> failed_;
  std::optional<u64> reviewed_;
  bool any_pending_ = false;
};

}  // namespace cudaext
