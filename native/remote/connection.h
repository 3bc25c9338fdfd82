#pragma once

#include "remote/packet.h"
#include "util/file.h"

namespace cudaext {

/// The socket that gdb connects to. It lives in a directory that only this user can enter, and
/// accepts no process but this one.
class Connection {
 public:
  /// Returns the path to connect to. It is short and plain, whatever the directory is called.
  std::string listen(const std::string& directory);
  /// What to wait on for receive().
  int descriptor() const { return peer_ ? peer_.get() : listener_.get(); }
  /// Takes in what has arrived, without waiting. Returns false if gdb has hung up.
  bool receive();
  void send(std::string_view bytes);

  PacketStream packets;

 private:
  Descriptor directory_;
  Descriptor listener_;
  Descriptor peer_;
};

}  // namespace cudaext
