#include "layout.h"

#include <stdexcept>

#include "values.h"

namespace agentclient {
namespace {

using Kind = Space::Kind;
using Sides = google::protobuf::RepeatedField<std::uint64_t>;

// Spelt out for each element, so a few bytes must not be able to ask for gigabytes.
constexpr std::size_t kMostChoices = 1 << 20;

Space fixed(Kind kind, const char* name, const std::string& dtype, const Sides& sides) {
  Space space;
  space.kind = kind;
  space.name = name;
  space.dtype = DType::named(dtype);
  space.shape.assign(sides.begin(), sides.end());
  element_count(space.shape);
  return space;
}

Space other(const std::string& name) {
  Space space;
  space.name = printable(name);
  return space;
}

// A whole array of the space, or one element that stands for all.
std::vector<double> read_elements(const Space& space, const std::string& bytes) {
  const Shape shape = bytes.size() == space.dtype.size ? Shape{} : space.shape;
  const Array array(space.dtype, shape, std::as_bytes(std::span(bytes)));
  std::vector<double> elements(array.size());
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = array.at(i);
  return elements;
}

std::vector<std::int64_t> read_choices(const Space& space, const std::string& bytes) {
  const std::vector<double> elements = read_elements(space, bytes);
  if (element_count(space.shape) > kMostChoices)
    throw std::invalid_argument("a MultiDiscrete is too large");
  std::vector<std::int64_t> choices(element_count(space.shape));
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const double element = elements[elements.size() == 1 ? 0 : i];
    if (!(std::abs(element) < 0x1p62)) throw std::invalid_argument("a choice is out of range");
    choices[i] = static_cast<std::int64_t>(element);
  }
  return choices;
}

Slot read_slot(const pb::Slot& slot, DType dtype, const Shape& shape, std::size_t rows,
               std::size_t frame_size) {
  if (slot.dtype() != dtype.name() || Shape(slot.shape().begin(), slot.shape().end()) != shape) {
    throw std::invalid_argument("a slot does not fit its space");
  }
  const std::size_t row_size = element_count(shape) * dtype.size;
  if (slot.offset() > frame_size || (row_size && rows > (frame_size - slot.offset()) / row_size) ||
      slot.tag_offset() > frame_size || rows > frame_size - slot.tag_offset()) {
    throw std::invalid_argument("a slot does not fit its frame");
  }
  return {slot.offset(), row_size, slot.tag_offset()};
}

std::vector<std::optional<Slot>> read_slots(
    const google::protobuf::RepeatedPtrField<pb::Slot>& slots, const Space& space, std::size_t rows,
    std::size_t frame_size) {
  const std::vector<Leaf> leaves = space.leaves();
  if (static_cast<std::size_t>(slots.size()) != leaves.size()) {
    throw std::invalid_argument("a layout's slots and its space's leaves differ in number");
  }
  std::vector<std::optional<Slot>> read(leaves.size());
  for (int i = 0; i < slots.size(); ++i) {
    const Space& leaf = leaves[i].space;
    if (leaf.has_fixed_size())
      read[i] = read_slot(slots[i], leaf.dtype, leaf.shape, rows, frame_size);
  }
  return read;
}

}  // namespace

Space read_space(const pb::Space& message) {
  Space space;
  switch (message.kind_case()) {
    case pb::Space::kBox:
      space = fixed(Kind::kBox, "Box", message.box().dtype(), message.box().shape());
      space.low = read_elements(space, message.box().low());
      space.high = read_elements(space, message.box().high());
      return space;
    case pb::Space::kDiscrete:
      space = fixed(Kind::kDiscrete, "Discrete", message.discrete().dtype(), {});
      space.counts = {static_cast<std::int64_t>(message.discrete().n())};
      space.starts = {message.discrete().start()};
      return space;
    case pb::Space::kMultiDiscrete: {
      const auto& multi = message.multi_discrete();
      space = fixed(Kind::kMultiDiscrete, "MultiDiscrete", multi.dtype(), multi.shape());
      space.counts = read_choices(space, multi.nvec());
      space.starts = read_choices(space, multi.start());
      return space;
    }
    case pb::Space::kMultiBinary:
      return fixed(Kind::kMultiBinary, "MultiBinary", "int8", message.multi_binary().shape());
    case pb::Space::kTuple:
      space.kind = Kind::kTuple;
      space.name = "Tuple";
      for (const pb::Space& child : message.tuple().spaces()) {
        space.keys.emplace_back(space.children.size());
        space.children.push_back(read_space(child));
      }
      return space;
    case pb::Space::kDict:
      space.kind = Kind::kDict;
      space.name = "Dict";
      for (const auto& entry : message.dict().entries()) {
        space.keys.push_back(entry.has_packed_key() ? unpack(entry.packed_key()) : entry.name());
        space.children.push_back(read_space(entry.space()));
      }
      return space;
    case pb::Space::kText:
      return other("Text");
    case pb::Space::kSequence:
      return other("Sequence");
    case pb::Space::kGraph:
      return other("Graph");
    case pb::Space::kOneOf:
      return other("OneOf");
    case pb::Space::kOpaque:
      return other(message.opaque().class_name());
    default:
      throw std::invalid_argument("a space is of a kind that this release does not know");
  }
}

Environment read_environment(const pb::Environment& message) {
  Environment environment;
  environment.name = printable(message.name());
  environment.observation_space = read_space(message.observation_space());
  environment.action_space = read_space(message.action_space());
  if (!message.metadata().empty()) environment.metadata = unpack(message.metadata());
  const pb::Spec& spec = message.spec();
  environment.id = printable(spec.id());
  if (spec.has_reward_threshold()) environment.reward_threshold = spec.reward_threshold();
  if (spec.max_episode_steps())
    environment.max_episode_steps = static_cast<std::int64_t>(spec.max_episode_steps());
  if (message.has_native_autoreset())
    environment.native_autoreset = static_cast<Autoreset>(message.native_autoreset());
  const pb::Source& source = message.source();
  const auto all = [](const auto& items) {
    return std::vector<std::string>(items.begin(), items.end());
  };
  environment.source = {source.spec(),
                        source.preset(),
                        all(source.kwargs()),
                        all(source.wrappers()),
                        all(source.preset_options()),
                        source.isolate(),
                        source.native_vector()};
  return environment;
}

Layout::Layout(const pb::Layout& message, const Environment& environment, std::size_t rows,
               std::size_t max_frame_size)
    : action_size(message.action_size()),
      result_size(message.result_size()),
      actions(read_slots(message.actions(), environment.action_space, rows, action_size)),
      observations(
          read_slots(message.observations(), environment.observation_space, rows, result_size)),
      rewards(read_slot(message.rewards(), DType::of<double>(), {}, rows, result_size)),
      terminated(read_slot(message.terminated(), DType::of<bool>(), {}, rows, result_size)),
      truncated(read_slot(message.truncated(), DType::of<bool>(), {}, rows, result_size)) {
  if (action_size > max_frame_size || result_size > max_frame_size) {
    throw std::invalid_argument("a frame is larger than the server's own limit");
  }
}

}  // namespace agentclient
