#include "util/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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

WatchedFile::WatchedFile(Descriptor file) : file_(std::move(file)), version_(version()) {}

std::array<u64, 3> WatchedFile::version() const {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0) throw_errno("cannot read it");
  return {static_cast<u64>(status.st_size), static_cast<u64>(status.st_mtim.tv_sec),
          static_cast<u64>(status.st_mtim.tv_nsec)};
}

void WatchedFile::read(u64 offset, std::span<u8> out) const {
  if (offset > size() || out.size() > size() - offset) throw FormatError("the file is cut short");
  ssize_t got = 1;
  for (; !out.empty() && got > 0; out = out.subspan(std::max<ssize_t>(got, 0)), offset += got) {
    got = TEMP_FAILURE_RETRY(pread(file_.get(), out.data(), out.size(), offset));
  }
  const std::string cause = got < 0 ? std::generic_category().message(errno) : "it ends early";
  if (version() != version_)
    throw AccessFailed("the file has been overwritten since it was opened; open it again");
  if (!out.empty()) throw AccessFailed("the file cannot be read: " + cause);
}

}  // namespace cudaext
