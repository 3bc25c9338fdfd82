#include "util/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <memory>
#include <system_error>

namespace cudaext {

void throw_errno(const std::string& action) {
  throw Error(action + ": " + std::generic_category().message(errno));
}

Descriptor::Descriptor(int fd, const std::string& action) : fd_(fd) {
  if (fd < 0) throw_errno(action);
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

void Descriptor::write(ByteSpan data) const {
  while (!data.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(fd_, data.data(), data.size()));
    if (written < 0) throw_errno("cannot write a temporary file (TMPDIR says where they go)");
    data = data.subspan(written);
  }
}

Descriptor open_file(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), "cannot open it");
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw Error("it is not a regular file");
  }
  return file;
}

void write_file(const std::string& path, ByteSpan data) {
  Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600),
             "cannot create " + path)
      .write(data);
}

MappedFile::MappedFile(const Descriptor& file) {
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (size <= 0) throw FormatError("the file is empty");
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) throw_errno("cannot map it");
  bytes_ = {static_cast<const u8*>(start), static_cast<size_t>(size)};
}

MappedFile::~MappedFile() { munmap(const_cast<u8*>(bytes_.data()), bytes_.size()); }

Descriptor open_unpacked(const std::string& path, const std::string& scratch, u64 limit,
                         const std::function<void()>& poll) {
  Descriptor file = open_file(path);
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> packed(
      gzdopen(fcntl(file.get(), F_DUPFD_CLOEXEC, 0), "rb"), gzclose);
  if (!packed) throw_errno("cannot read it");
  if (gzdirect(packed.get()) != 0) return file;

  std::string name = scratch + "/unpacked-XXXXXX";
  Descriptor plain(mkostemp(name.data(), O_CLOEXEC), "cannot create a file in " + scratch);
  unlink(name.c_str());
  Bytes chunk(1 << 20);
  u64 total = 0;
  for (int got = 0; (got = gzread(packed.get(), chunk.data(), chunk.size())) > 0; poll()) {
    if ((total += got) > limit) {
      throw FormatError("it unpacks to more than the limit of " + std::to_string(limit >> 20) +
                        " MiB; gunzip it first");
    }
    plain.write(ByteSpan(chunk).first(got));
  }
  int status = Z_OK;
  gzerror(packed.get(), &status);
  if (status != Z_OK) throw FormatError("its gzip data is cut short or damaged");
  return plain;
}

}  // namespace cudaext
