// A whole client in another language: it balances four CartPoles for one episode each.
// docs/protocol.md explains the messages.
//
//   envserver --env CartPole-v1 &
//   npm --prefix examples/node ci
//   node examples/node/client.js [ADDRESS]

import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";
import { encode } from "@msgpack/msgpack";

const SCHEMA = new URL("../../protos/envserver/v1/envserver.proto", import.meta.url);
const SEEDS = [0, 1, 2, 3];

/** One stream, on which each request gets one reply. The environments end with it. */
class Session {
  constructor(address, token) {
    const schema = protoLoader.loadSync(fileURLToPath(SCHEMA), { longs: Number, defaults: true });
    const { EnvServer } = grpc.loadPackageDefinition(schema).envserver.v1;
    const client = new EnvServer(address, grpc.credentials.createInsecure(), {
      "grpc.max_receive_message_length": -1, // Images soon pass the default of 4 MiB.
      "grpc.enable_http_proxy": 0,
    });
    const metadata = new grpc.Metadata();
    if (token) metadata.set("authorization", `Bearer ${token}`);
    this.stream = client.Session(metadata);
    this.replies = this.stream[Symbol.asyncIterator]();
  }

  async ask(request) {
    this.stream.write(request);
    const { value: reply } = await this.replies.next();
    if (reply.failure) throw new Error(reply.failure.message);
    return reply;
  }

  /** Sends a command to the session's only worker, and returns the bytes of its result frame. */
  async command(command) {
    const reply = await this.ask({ commands: { commands: [{ worker: 0, ...command }] } });
    const [result] = reply.results.results;
    if (result.failure) throw new Error(result.failure.message);
    return result.frame.data;
  }

  async close() {
    this.stream.end();
    await this.replies.next();
  }
}

/** One environment's results, from the places that the layout names. */
function readRow(frame, layout, row) {
  const { offset, shape } = layout.observations[0];
  const float32 = (_, at) => frame.readFloatLE(offset + 4 * (row * shape[0] + at));
  return {
    observation: Array.from({ length: shape[0] }, float32),
    reward: frame.readDoubleLE(layout.rewards.offset + 8 * row),
    ended: frame[layout.terminated.offset + row] || frame[layout.truncated.offset + row],
  };
}

function actionFrame(layout, actions) {
  const frame = Buffer.alloc(layout.actionSize);
  for (const [row, action] of actions.entries()) {
    frame.writeBigInt64LE(BigInt(action), layout.actions[0].offset + 8 * row);
  }
  return frame;
}

/** Pushes the cart towards the side to which the pole is falling. */
function policy([, , angle, angularVelocity]) {
  return angle + angularVelocity > 0 ? 1 : 0;
}

async function play(session) {
  const vector = { numEnvs: SEEDS.length, workers: 1 };
  const open = { protocolVersion: 1, env: "CartPole-v1", vector };
  const { layout } = (await session.ask({ open })).opened.workers[0];
  const read = (frame) => SEEDS.map((_, row) => readRow(frame, layout, row));

  let rows = read(await session.command({ reset: { seeds: encode(SEEDS) } }));
  const returns = SEEDS.map(() => 0);
  const playing = new Set(SEEDS.keys());
  while (playing.size > 0) {
    const actions = rows.map(({ observation }) => policy(observation));
    rows = read(await session.command({ step: { data: actionFrame(layout, actions) } }));
    for (const row of playing) {
      returns[row] += rows[row].reward;
      if (rows[row].ended) playing.delete(row);
    }
  }
  return returns;
}

try {
  const { ENVSERVER_ADDRESS: home, ENVSERVER_TOKEN: token } = process.env;
  const address = process.argv[2] ?? (home || "127.0.0.1:50051");
  const session = new Session(address, !home || home === address ? token : undefined);
  console.log(`returns: ${(await play(session)).join(" ")}`);
  await session.close();
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exit(1);
}
