#include "sass/sync.h"

#include "sass/operations.h"

namespace cudaext::sass {
namespace {

constexpr u32 kPollForm = 2;

}  // namespace

BlockBarrier::Operands BlockBarrier::with(u32 value) const {
  if (number_in_source && threads_in_source) return {value % kCount, value >> 16};
  return {number_in_source ? value % kCount : given.number,
          threads_in_source ? value : given.threads};
}

std::optional<BlockBarrier> block_barrier(const Instruction& in) {
  if (in.encoding() == nullptr || in.operation() != kBar) return {};
  BlockBarrier barrier;
  barrier.number_in_source = among(in.form(), {1, 2});
  barrier.threads_in_source = among(in.form(), {1, 4});
  if (in.form() != 5) barrier.source = in.bits(32, 8);
  if (!barrier.number_in_source) barrier.given.number = in.bits(54, 4);
  if (!barrier.threads_in_source) barrier.given.threads = in.bits(42, 12);
  return barrier;
}

bool is_arithmetic(const Instruction& in) {
  return in.encoding() != nullptr && in.operation() < 0x40;
}

bool passes_held_barrier(const Instruction& in) {
  // Control begins at 0x140, and all that reaches memory at 0x170.
  return in.encoding() != nullptr && in.operation() != kBar &&
         (in.operation() < 0x140 || among(in.operation(), {kLdc, kLdcu, kS2ur}));
}

std::optional<WarpSync> warp_sync(const Instruction& in) {
  if (in.encoding() == nullptr || in.operation() != kWarpSync) return {};
  // Where targets are split, this instruction has one too, in the place that the mask had.
  const bool has_target = in.encoding()->split_targets;
  const auto operand = static_cast<u32>(in.bits(32, 32));
  if (in.form() == 1) return WarpSync{0, has_target ? in.a() : operand & 0xff};
  if (in.form() == 4) return WarpSync{has_target ? ~0U : operand, {}};
  return {};
}

bool waits_for_cluster(const Instruction& in) {
  return in.flow() == Flow::kBarrier && in.operation() == kClusterBarrier;
}

bool waits_for_warpgroup(const Instruction& in) {
  // HGMMA, IGMMA, BGMMA and QGMMA.
  return in.encoding() != nullptr && in.encoding()->warpgroups && in.operation() >= 0x1f0 &&
         in.operation() <= 0x1f3;
}

std::optional<Poll> mbarrier_poll(const Instruction& in) {
  if (in.encoding() == nullptr || in.operation() != kSyncs || in.form() != kPollForm) return {};
  Poll poll{in.a(), {}, sign_extend(in.bits(40, 24), 24), static_cast<u32>(in.bits(32, 8))};
  const u32 uniform = in.bits(64, in.encoding()->uniform_bits);
  if (uniform != in.encoding()->zero_uniform()) poll.uniform = uniform;
  return poll;
}

bool may_signal_mbarrier(const Instruction& in) {
  // Asynchronous copies and stores are from 0x1b0 to 0x1bf, and the tensor cores from 0x1d0 on.
  const u32 op = in.operation();
  return in.encoding() == nullptr || (op == kSyncs && !mbarrier_poll(in)) ||
         (op >= 0x1b0 && op < 0x1c0) || op >= 0x1d0;
}

}  // namespace cudaext::sass
