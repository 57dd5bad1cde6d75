#include "storage.h"

#include <unistd.h>
#include <zlib.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <system_error>

namespace agentclient {

// Only the keys of a path are ever stored.
void to_json(nlohmann::json& json, const Value& key) {
  const auto* index = std::get_if<std::int64_t>(&key.variant());
  json = index ? nlohmann::json(*index) : nlohmann::json(key.text());
}

void from_json(const nlohmann::json& json, Value& key) {
  key = json.is_string() ? Value(json.get<std::string>()) : Value(json.get<std::int64_t>());
}

}  // namespace agentclient

namespace agent {

using nlohmann::json;

// JSON writes an infinite bound as null.
void to_json(json& out, const Output& output) {
  out = {{"kind", output.kind},     {"shape", output.shape},   {"dtype", output.dtype},
         {"counts", output.counts}, {"starts", output.starts}, {"low", output.low},
         {"high", output.high}};
}

void from_json(const json& in, Output& output) {
  output = {
      in.at("kind"), in.at("shape"), in.at("dtype"), in.at("counts"), in.at("starts"), {}, {}};
  for (const json& bound : in.at("low"))
    output.low.push_back(bound.is_null() ? -HUGE_VAL : bound.get<double>());
  for (const json& bound : in.at("high"))
    output.high.push_back(bound.is_null() ? HUGE_VAL : bound.get<double>());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Input, path, kind, shape, scale, channels_last, counts, starts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Architecture, inputs, output, hidden, activation, dropout,
                                   critic, normalize_observations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Counters, steps, episodes, seconds, restarts)

namespace {

using agentclient::DType;

std::string code_of(DType dtype) {
  return static_cast<char>(std::toupper(dtype.kind)) + std::to_string(8 * dtype.size);
}

DType dtype_of(const std::string& code) {
  for (const DType known : {DType::of<float>(), DType::of<double>(), DType::of<std::uint8_t>()}) {
    if (code == code_of(known)) return known;
  }
  throw std::invalid_argument("a tensor has an unexpected dtype");
}

std::uint64_t checksum(const std::map<std::string, Array>& tensors) {
  std::uint64_t sum = 0;
  for (const auto& [name, array] : tensors) {
    if (array.size() > 0)
      sum =
          crc32_z(sum, reinterpret_cast<const Bytef*>(array.bytes().data()), array.bytes().size());
  }
  return sum;
}

Stored parse(std::string_view file) {
  std::uint64_t header_size = 0;
  if (file.size() >= sizeof header_size) std::memcpy(&header_size, file.data(), sizeof header_size);
  if (header_size == 0 || header_size > file.size() - sizeof header_size)
    throw std::invalid_argument("it is cut short");
  const auto shallow = [](int depth, json::parse_event_t, json&) {
    if (depth > 16) throw std::invalid_argument("its header is nested too deeply");
    return true;
  };
  const json header = json::parse(file.substr(sizeof header_size, header_size), shallow);
  const json about =
      json::parse(header.at("__metadata__").at("envserver").get<std::string>(), shallow);
  check_format(about.at("format"));
  Stored stored{about.at("architecture"), {}, {}};
  check(stored.architecture);
  if (about.contains("counters")) stored.counters = about.at("counters");
  auto data = std::as_bytes(std::span(file)).subspan(sizeof header_size + header_size);
  std::size_t unclaimed = data.size();
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const std::size_t begin = entry.at("data_offsets").at(0), end = entry.at("data_offsets").at(1);
    if (begin > end || end > data.size() || end - begin > unclaimed)
      throw std::invalid_argument("a tensor lies outside it");
    unclaimed -= end - begin;
    stored.tensors.emplace(name, Array(dtype_of(entry.at("dtype")), entry.at("shape"),
                                       data.subspan(begin, end - begin)));
  }
  if (about.at("crc32") != checksum(stored.tensors))
    throw std::invalid_argument("its tensors do not match their checksum");
  return stored;
}

}  // namespace

void check_format(std::int64_t found) {
  if (found < 1 || found > kFormat) {
    throw RunError("it has format " + std::to_string(found) + ", but this release reads up to " +
                   std::to_string(kFormat));
  }
}

void save(const std::filesystem::path& path, const Stored& stored) {
  json about = {{"format", kFormat},
                {"crc32", checksum(stored.tensors)},
                {"architecture", stored.architecture}};
  if (stored.counters) about["counters"] = *stored.counters;
  json header = {{"__metadata__", {{"envserver", about.dump()}}}};
  std::string data;
  for (const std::size_t size : {8, 4, 1}) {  // The widest first, so that all are aligned.
    for (const auto& [name, array] : stored.tensors) {
      if (array.dtype().size != size) continue;
      const json offsets = {data.size(), data.size() + array.bytes().size()};
      header[name] = {
          {"dtype", code_of(array.dtype())}, {"shape", array.shape()}, {"data_offsets", offsets}};
      data.append(reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size());
    }
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t size = text.size();
  write_atomically(path,
                   std::string(reinterpret_cast<const char*>(&size), sizeof size) + text + data);
}

Stored load(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path)) throw RunError("there is no " + path.string());
  std::ostringstream file;
  file << std::ifstream(path, std::ios::binary).rdbuf();
  try {
    return parse(file.view());
  } catch (const RunError& error) {
    throw RunError(path.string() + ": " + error.what());
  } catch (const std::exception& error) {
    throw RunError(path.string() + " is damaged, or was not saved by agentclient: " + error.what());
  }
}

void write_atomically(const std::filesystem::path& path, std::string_view data) {
  const auto partial = path.parent_path() / ("." + path.filename().string() + ".partial");
  std::filesystem::remove(partial);  // In a folder from elsewhere it could be a link to any file.
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(partial.c_str(), "wbx"),
                                                   &std::fclose);
  if (!file || std::fwrite(data.data(), 1, data.size(), file.get()) != data.size() ||
      std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  }
  std::filesystem::rename(partial, path);
}

}  // namespace agent
