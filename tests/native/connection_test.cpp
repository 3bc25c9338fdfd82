#include "remote/connection.h"

#include <sys/wait.h>
#include <unistd.h>

#include "matchers.h"
#include "support/remote_client.h"
#include "support/scratch_directory.h"

namespace cudaext::test {
namespace {

class Socket : public testing::Test {
 protected:
  ScratchDirectory directory;
  Connection connection;
  const std::string path = connection.listen(directory.path);
};

TEST_F(Socket, WorksInADirectoryWhoseNameIsTooLongForAnAddress) {
  const std::string deep = directory.path + "/" + std::string(200, 'd');
  std::filesystem::create_directory(deep);
  Connection distant;
  const RemoteClient gdb(distant.listen(deep));
  gdb.send(frame_packet("g"));
  ASSERT_TRUE(distant.receive());
  EXPECT_EQ(distant.packets.next(), "g");
  distant.send("+");
  EXPECT_EQ(gdb.receive(), "+");
}

TEST_F(Socket, HangUpDropsHalfAPacketAndMakesWayForTheNextCaller) {
  {
    const RemoteClient gdb(path);
    gdb.send("$m10");
    ASSERT_TRUE(connection.receive());
  }
  connection.send("this must not raise SIGPIPE");
  EXPECT_FALSE(connection.receive());

  const RemoteClient gdb(path);
  gdb.send(frame_packet("?"));
  ASSERT_TRUE(connection.receive());
  EXPECT_EQ(connection.packets.next(), "?");
}

TEST_F(Socket, AnotherProcessIsNotListenedTo) {
  const pid_t child = fork();
  if (child == 0) {
    const RemoteClient stranger(path);
    stranger.send(frame_packet("vKill"));
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  ASSERT_EQ(status, 0);
  // Had it been accepted, its exit would be reported as gdb hanging up.
  EXPECT_TRUE(connection.receive());
  EXPECT_EQ(connection.packets.next(), std::nullopt);
}

}  // namespace
}  // namespace cudaext::test
