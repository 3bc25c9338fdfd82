#pragma once

#include "remote/stub.h"
#include "session/attachment.h"

namespace cudaext {

/// The answer to a request: its serialised result, or the text of its exception.
struct Reply {
  enum Status : u8 { kDone, kError, kUnavailable, kBusy };
  Status status = kDone;
  std::string body;
};

/// Serves gdb's packets and the plugin's requests for one CUDA process or one dump. It has no
/// thread of its own, and one thread must make every call.
class Engine {
 public:
  /// `send` takes what the stub says to gdb.
  explicit Engine(std::function<void(std::string_view)> send, ProcessMemory process = {});

  void handle(std::string_view packet);
  void adopt(const Conversation& conversation);
  /// Runs one of the requests of requests.h.
  Reply answer(const std::string& name, const std::string& arguments);
  /// Does a bounded piece of whatever is waiting.
  void tick();
  /// When tick() next has something to do, unless wake() becomes readable.
  Clock::time_point next_tick();
  int wake() const { return wake_.get(); }
  /// Ends GPU debugging for this run, and has the user told.
  void fail(const std::string& cause);
  /// The same for an engine that was lost while the program waited for it in cuInit.
  void fail_unconnected(const std::string& cause);

  /// Throws Unavailable if there is none.
  Target& target();
  /// The program has been told of a debugger, and will wait in cuInit until this one reaches it.
  bool connecting() { return control() != nullptr && target_->driver().rehearsing(); }
  bool has_target() const { return target_ != nullptr; }
  /// After a failure, the driver has also refused to let the program go.
  bool stranded() const { return held_target_ && !stub.said.doomed; }
  /// Null unless the target is live.
  RunControl* control() { return target_ ? target_->control() : nullptr; }
  /// Devices can share addresses; that of the focus is preferred.
  CodePlace place(u64 address);
  void open_dump(Descriptor file);
  /// Throws Error.
  Attachment& load_driver(const DriverInProcess& library);
  /// Throws Unavailable if no driver is loaded.
  Attachment& attachment();
  void close_target();

  const ProcessMemory host;
  Workspace workspace;
  Stub stub;
  CallWatch watch;
  std::atomic<double> timeout_seconds = 15;
  /// Why GPU debugging ended early; empty if it did not.
  std::string failure;

 private:
  template <typename Work>
  void guarded(Work work);
  void on_error(const std::exception& error);
  void note_target();
  std::unique_ptr<Target> take_target();
  void announce_failure(const char* consequence);

  Descriptor wake_;
  std::unique_ptr<Target> target_;
  /// A doomed or stranded program's, after a failure. Closing it could let the GPU run.
  std::unique_ptr<Target> held_target_;
  std::optional<Attachment> attachment_;
};

}  // namespace cudaext
