// agentclient-cpp: its flags, and how it ends.
#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "commands.h"
#include "flags.h"
#include "interrupts.h"

namespace app {
namespace {

using agentclient::Transport;

struct AccessFlags {
  std::string token_file;
  agentclient::Tls tls;
};

void add_target(CLI::App& command, Target& target, AccessFlags& access) {
  const std::map<std::string, Transport> transports = {{"auto", Transport::kAuto},
                                                       {"shm", Transport::kShm},
                                                       {"tcp", Transport::kTcp},
                                                       {"grpc", Transport::kGrpc}};
  command
      .add_option(
          "--server", target.addresses,
          "HOST:PORT of an envserver, @FILE of addresses, or @DIR of announcements; may repeat")
      ->allow_extra_args(false)
      ->capture_default_str();
  command.add_option("--servers", target.options.servers, "wait until this many answer")
      ->check(CLI::PositiveNumber);
  command.add_option("--env", target.options.env, "which of its environments (default: the first)");
  command
      .add_option_function<std::string>(
          "--transport",
          [&target, transports](const std::string& name) {
            target.options.transport = transports.at(name);
          },
          "how steps travel (default: the quickest that works)")
      ->check(CLI::IsMember(transports));
  command.add_option("--timeout", target.options.timeout, "seconds for any one call; 0 for none")
      ->capture_default_str();
  command.add_option("--token-file", access.token_file, "default: the variable ENVSERVER_TOKEN");
  command.add_option("--tls-ca", access.tls.ca, "use TLS, and trust this authority");
  command.add_option("--tls-cert", access.tls.cert, "this client's certificate");
  command.add_option("--tls-key", access.tls.key, "its private key");
}

// Takes 100000, 100_000 and 1e5, as a config file does.
Value parse_number(const std::string& flag, const std::string& text) {
  try {
    return agent::parse_toml("x = " + (text.starts_with('.') ? "0" + text : text)).at(0).second;
  } catch (const agent::RunError&) {
    throw CLI::ValidationError(flag, "expected a number");
  }
}

void add_setting(CLI::App& command, const agent::Field& field, Value::Map& chosen) {
  std::string flag = "--" + field.key;
  std::ranges::replace(flag, '_', '-');
  const auto choose = [&chosen, key = field.key](Value value) {
    chosen.emplace_back(key, std::move(value));
  };
  CLI::Option* option = nullptr;
  if (std::holds_alternative<bool agent::Settings::*>(field.member)) {
    option = command.add_flag_function(flag + ",!--no-" + flag.substr(2),
                                       [=](std::int64_t count) { choose(count > 0); });
  } else if (std::holds_alternative<std::string agent::Settings::*>(field.member)) {
    option = command.add_option_function<std::string>(flag, choose);
    if (!field.choices.empty()) option->check(CLI::IsMember(field.choices));
  } else if (std::holds_alternative<std::vector<std::int64_t> agent::Settings::*>(field.member)) {
    option = command.add_option_function<std::vector<std::string>>(
        flag, [=](const std::vector<std::string>& words) {
          Value::List sizes;
          for (const std::string& word : words) {
            if (!word.empty()) sizes.push_back(parse_number(flag, word));
          }
          choose(sizes);
        });
    option->expected(0, 32)->type_name("N");
  } else if (std::holds_alternative<std::vector<std::string> agent::Settings::*>(field.member)) {
    option = command.add_option_function<std::vector<std::string>>(
        flag, [=](const std::vector<std::string>& keys) {
          choose(Value::List(keys.begin(), keys.end()));
        });
    option->allow_extra_args(false)->type_name("KEY");
  } else {
    option = command.add_option_function<std::string>(
        flag, [=](const std::string& text) { choose(parse_number(flag, text)); });
    option->type_name("NUMBER");
  }
  option->description(field.help)->group("Settings, with the defaults of `agentclient train`");
}

// Throws for the first of the words that is no flag of the command.
void check_flags(const CLI::App& command, std::span<char*> words) {
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options())
    known.insert(known.end(), option->get_lnames().begin(), option->get_lnames().end());
  for (const std::string_view word : words) {
    if (!word.starts_with("--") || word.size() == 2) continue;
    const std::string flag(word.substr(2, word.find('=') - 2));
    if (std::ranges::count(known, flag) > 0) continue;
    const std::string meant = meant_flag(flag, known);
    throw agent::RunError("there is no flag --" + flag +
                          (meant.empty() ? "" : "; did you mean --" + meant + "?"));
  }
}

int run(int argc, char** argv) {
  CLI::App parser("Train and evaluate policies in an envserver's environments, with LibTorch.");
  parser.require_subcommand(1);
  parser.footer(
      "Examples:\n"
      "  envserver --env CartPole-v1 &\n"
      "  agentclient-cpp train --out runs/first\n"
      "  agentclient-cpp eval runs/first");
  const char* address = std::getenv("ENVSERVER_ADDRESS");
  Target target{{address && *address ? address : "127.0.0.1:50051"}, {}, {}};
  target.options.on_notice = [](const std::string& news) { spdlog::warn("{}", news); };
  AccessFlags access;

  TrainFlags training;
  CLI::App& train_command = *parser.add_subcommand("train", "train a policy with PPO or REINFORCE");
  add_target(train_command, target, access);
  train_command.add_option("--workers", target.options.workers, "processes on each server");
  train_command.footer(
      "Examples:\n"
      "  agentclient-cpp train --server 127.0.0.1:50051 --out runs/first\n"
      "  agentclient-cpp train --action-mask --log-info is_success --eval-every 20000\n"
      "  agentclient-cpp train --resume runs/first --steps 2e6");
  train_command
      .add_option("--on-failure", training.on_failure,
                  "stop at an environment's first failure, restart its worker, or also replay what "
                  "that had done")
      ->check(CLI::IsMember({"raise", "restart", "replay"}))
      ->capture_default_str();
  train_command
      .add_option("--max-restarts", target.options.max_restarts,
                  "of one environment, in a row with no episode completed")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  train_command.add_flag("--rollouts", training.rollouts,
                         "let the workers act: for lock-step PPO without images or dropout");
  auto* config = train_command.add_option("--config", training.config, "settings as TOML");
  auto* out = train_command.add_option("--out", training.out,
                                       "the run directory (default: a new one in runs/)");
  train_command.add_option("--resume", training.resume, "continue that run")->excludes(config, out);
  for (const agent::Field& field : agent::fields())
    add_setting(train_command, field, training.settings);

  EvalFlags evaluation;
  CLI::App& eval_command = *parser.add_subcommand("eval", "evaluate a trained policy");
  eval_command.footer(
      "Examples:\n"
      "  agentclient-cpp eval runs/first --episodes 100\n"
      "  agentclient-cpp eval runs/first --best --log-info is_success");
  eval_command.add_option("RUN_DIR", evaluation.run_dir, "a training's directory")->required();
  eval_command.add_flag("--best", evaluation.best,
                        "take the best policy that --eval-every found, and not the newest");
  eval_command
      .add_option("--log-info", evaluation.log_info,
                  "also average this info at the episodes' ends; may repeat")
      ->allow_extra_args(false)
      ->type_name("KEY");
  eval_command.add_option("--episodes", evaluation.episodes, "how many to play")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  eval_command.add_option("--seed", evaluation.seed, "of the first episode");
  eval_command.add_flag_function(
      "--deterministic,!--no-deterministic",
      [&](std::int64_t count) { evaluation.deterministic = count > 0; },
      "take the likeliest action");
  add_target(eval_command, target, access);

  try {
    parser.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return parser.exit(help);
  } catch (const CLI::ParseError&) {
    for (const CLI::App* command : parser.get_subcommands())
      check_flags(*command, std::span(argv, argc));
    throw;
  }
  if (!access.token_file.empty()) target.options.token = read_text(access.token_file);
  if (!(access.tls.ca + access.tls.cert + access.tls.key).empty()) target.options.tls = access.tls;
  train_command.parsed() ? train(target, training) : eval(target, evaluation);
  return 0;
}

}  // namespace
}  // namespace app

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  setenv("GRPC_VERBOSITY", "NONE", 0);  // Or it logs a failed handshake beside our account of it.
  // Or glibc gives each large tensor's pages back, and the next minibatch faults them in anew.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  spdlog::set_default_logger(spdlog::stderr_logger_st("agentclient-cpp"));
  spdlog::set_pattern("%n: %l: %v");
  try {
    return app::run(argc, argv);
  } catch (const app::Interrupted&) {
    return 130;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return 1;
  }
}
