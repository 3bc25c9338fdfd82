#include "link/link.h"

#include <sys/eventfd.h>

namespace cudaext {

Link::Link()
    : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an eventfd"),
      thread_(start_thread("cudaext-relay", [this] { serve(); })) {}

Link::~Link() {
  post([this] { closing_ = true; });
  thread_.join();
}

void Link::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  eventfd_write(wake_.get(), 1);
}

void Link::serve() {
  while (!closing_) {
    relay_.wait(wake_.get());
    std::unique_lock lock(mutex_);
    eventfd_t unused = 0;
    if (!tasks_.empty()) eventfd_read(wake_.get(), &unused);
    const auto tasks = std::exchange(tasks_, {});
    lock.unlock();
    for (const auto& task : tasks) task();
    relay_.serve();
  }
}

void Link::with_relay(const std::function<void(Relay&)>& work) {
  const auto task = std::make_shared<std::packaged_task<void()>>([&] { work(relay_); });
  std::future<void> done = task->get_future();
  post([task] { (*task)(); });
  done.get();
}

std::string Link::listen(const std::string& directory) {
  std::string path;
  with_relay([&](Relay& relay) { path = relay.listen(directory); });
  return path;
}

std::string Link::ask(const std::string& name, const std::string& arguments) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> answer = promise->get_future();
  post([=, this] {
    relay_.request(name, arguments, [promise](Reply it) { promise->set_value(std::move(it)); });
  });
  Reply reply = answer.get();
  if (reply.status == Reply::kUnavailable) throw Unavailable(reply.body);
  if (reply.status == Reply::kBusy) throw Busy(reply.body);
  if (reply.status == Reply::kError) throw Error(reply.body);
  return std::move(reply.body);
}

void Link::tell(const std::string& name, const std::string& arguments) {
  post([=, this] { relay_.request(name, arguments, nullptr); });
}

}  // namespace cudaext
