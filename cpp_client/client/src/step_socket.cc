#include "step_socket.h"

namespace agentclient {

void StepSocket::send(Packet packet) {
  if (sent_.size() == packets_.answers.size()) sent_.pop_front();
  auto& [head, rows] = sent_.emplace_back(std::move(packet));
  ++sent_count_;
  auto row = rows.begin();
  for (; row != rows.end() && head.size() + row->size() < kBufferBytes; ++row)
    head.append(reinterpret_cast<const char*>(row->data()), row->size());
  rows.erase(rows.begin(), row);
  unsent_.assign(rows.begin(), rows.end());
  unsent_.push_front(std::as_bytes(std::span(head)));
  send_more();
}

void StepSocket::send_more() try {
  while (is_sending()) {
    std::span<const std::byte>& next = unsent_.front();
    const std::size_t count = next.empty() ? 0 : connection_->send(next);
    next = next.subspan(count);
    if (next.empty()) {
      unsent_.pop_front();
    } else if (count == 0) {
      return;
    }
  }
} catch (const std::runtime_error& error) {
  close(error.what());
}

void StepSocket::drain() try {
  for (bool more = connection_ != nullptr; more;) {
    const bool is_direct = packets_.space().size() >= kBufferBytes;
    const std::size_t count = connection_->receive(is_direct ? packets_.space() : buffer_);
    is_direct ? packets_.advance(count) : packets_.feed(std::span(buffer_).first(count));
    more = count > 0 && (packets_.is_within_packet() || connection_->has_pending());
  }
} catch (const std::runtime_error& error) {
  close(error.what());
}

pollfd StepSocket::awaited_events() const {
  // It reads while it sends, because the server may be sending too, and wait for us to read.
  return {connection_->descriptor(), static_cast<short>(POLLIN | (is_sending() ? POLLOUT : 0)), 0};
}

void StepSocket::close(const std::string& why) {
  connection_.reset();
  packets_.start_afresh();
  broken = why;
}

std::vector<Packet> StepSocket::lost(std::uint64_t arrived) const {
  if (arrived > sent_count_ || sent_count_ - arrived > sent_.size()) {
    throw std::invalid_argument(std::to_string(arrived) + " of " + std::to_string(sent_count_) +
                                " packets cannot have arrived");
  }
  return {sent_.end() - static_cast<std::ptrdiff_t>(sent_count_ - arrived), sent_.end()};
}

}  // namespace agentclient
