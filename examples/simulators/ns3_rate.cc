// A sender in ns-3 chooses its rate ten times a second, while the capacity of its link changes.
// ns-3 owns the event loop and runs one simulation in a process, so each episode is a new process.
//
//   apt install libns3-dev libgsl-dev
//   c++ -O2 -std=c++17 -I"$(envserver --sdk-path)" ns3_rate.cc -o ns3_rate \
//       -lns3-core -lns3-network -lns3-point-to-point
//   agentclient train --exec ./ns3_rate --steps 100000
//
// With --env-kwarg fixed=2 it ignores its actions and sends 2 Mbit/s, which is the best fixed rate.
#include <envserver.h>
#include <ns3/core-module.h>
#include <ns3/network-module.h>
#include <ns3/point-to-point-module.h>

using namespace ns3;

namespace {

constexpr double kInterval = 0.1, kPacketMegabits = 0.008;

envserver_env* env;
Ptr<PointToPointNetDevice> sender;
Ptr<UniformRandomVariable> chance;
float
    observation[3];  // The rates that were sent and arrived, in Mbit/s, and how full the queue is.
float action;        // How much faster to send than packets have arrived.
double rate = 1, fixed_rate;
int arrived, steps;

void send() {
  sender->Send(Create<Packet>(1000), sender->GetBroadcast(), 0x800);
  Simulator::Schedule(Seconds(kPacketMegabits / rate), send);
}

bool receive(Ptr<NetDevice>, Ptr<const Packet>, uint16_t, const Address&) { return ++arrived; }

void control() {
  observation[0] = rate;
  observation[1] = std::exchange(arrived, 0) * kPacketMegabits / kInterval;
  observation[2] = sender->GetQueue()->GetNPackets() / 100.0;
  const double reward = observation[1] / 10 - observation[2];
  if (!envserver_exchange(env, reward, false, steps == 200)) return Simulator::Stop();
  rate = fixed_rate ? fixed_rate : std::clamp(observation[1] + action, 0.5F, 10.0F);
  if (steps++ % 40 == 0) sender->SetDataRate(DataRate(chance->GetInteger(2, 9) * 1'050'000));
  Simulator::Schedule(Seconds(kInterval), control);
}

}  // namespace

int main() {
  env = envserver_connect();
  fixed_rate = envserver_number(env, "fixed", 0);
  envserver_floats(env, ENVSERVER_OBSERVATION, nullptr, observation, 3, 0, 12);
  envserver_floats(env, ENVSERVER_ACTION, nullptr, &action, 1, -2, 2);
  uint64_t seed = 0;
  if (!envserver_reset(env, &seed)) return 0;
  RngSeedManager::SetRun(seed);
  chance = CreateObject<UniformRandomVariable>();

  NodeContainer nodes(2);
  const NetDeviceContainer devices = PointToPointHelper().Install(nodes);
  sender = DynamicCast<PointToPointNetDevice>(devices.Get(0));
  devices.Get(1)->SetReceiveCallback(MakeCallback(receive));
  Simulator::ScheduleNow(control);
  Simulator::ScheduleNow(send);
  Simulator::Run();
  Simulator::Destroy();
}
