// What envviewer and the page say to each other. The View's parts are those of envserver.proto as
// JSON, where bytes are base64 and a field that is zero or empty is left out.

export type Vector = [number, number, number];

export interface Element {
  name?: string;
  type: string;
  size: Vector;
  color: [number, number, number, number];
  body?: number;
  mesh?: number;
  texture?: number;
  textureScale?: Vector;
}

export interface Mesh {
  vertices?: string;
  faces?: string;
  textureCoordinates?: string;
}

export interface Scene {
  elements?: Element[];
  meshes?: Mesh[];
  textures?: { images: Image[] }[];
}

export interface Camera {
  target: Vector;
  distance?: number;
  azimuth?: number;
  elevation?: number;
  fieldOfView?: number;
}

export interface Poses {
  data?: string;
  camera: Camera;
}

export interface Image {
  width: number;
  height: number;
  rgb: string;
}

export interface View {
  scene?: Scene;
  poses?: Poses;
  image?: Image;
  text?: string;
  excuse?: string;
}

/** Its number from 1, and its return unless that is infinite or NaN. */
export type Episode = [number, number | null];

export interface News<Status> extends View {
  episodes: Episode[];
  summary?: string;
  status?: Status;
  /** Another page has taken over the game. */
  replaced?: true;
}

export interface WatchStatus {
  phase: "watching" | "ended" | "missing" | "lost" | "refused";
  problem: string;
  env: string;
  numEnvs: number;
}

export interface PlayStatus {
  phase: "opening" | "playing" | "repeating" | "lost" | "failed";
  problem: string;
  traceback: string;
  notice: string;
  caution: string;
  /** The id of the last order that this status takes into account. */
  obeyed: number;
  paused: boolean;
  speed: number;
  actor: string;
  loading: boolean;
  /** The step of the saved moment. */
  saved: number | null;
  over: boolean;
  awaitsKey: boolean;
  dragging: boolean;
  /** Each key with its meaning, which is empty if it only repeats another key. */
  keys: [string, string][];
  /** Says which actions have no key. */
  keysLacking: string;
  facts: [string, string][];
  /** Of the failure, to download. */
  hasRecording: boolean;
  /** While a recording acts. */
  playback: Playback | null;
}

export interface Playback {
  /** None while the game has failed. */
  step: number | null;
  steps: number;
  /** What went wrong at its end, if anything did. */
  failure: string;
}

export interface Operation {
  button: "NONE" | "LEFT" | "RIGHT" | "MIDDLE";
  body: number;
  dx: number;
  dy: number;
}

export type Order =
  | { pause: boolean }
  | { step: true }
  | { reset: number | null }
  | { seek: number }
  | { leave: true }
  | { save: true }
  | { restore: true }
  | { speed: number }
  | { actor: string }
  | { keys: string[] }
  | { camera: Operation | "recenter" }
  | { perturb: Operation }
  | { position: number };

export interface Environment {
  name: string;
  playable: boolean;
  observations: string;
  actions: string;
}

export interface Session {
  id: string;
  env: string;
  numEnvs: number;
  peer?: string;
  isEvaluation?: boolean;
  steps?: string;
  seconds: number;
}

export interface Overview {
  address: string;
  hasRuns: boolean;
  runsFolder: string;
  /** A path in that folder which no run has. Empty without a folder. */
  nextRun: string;
  error?: string;
  environments: Environment[];
  sessions: Session[];
}

export interface Run {
  name: string;
  env: string;
  /** The same for runs that are seeds of one setting. */
  group: string;
  started: number;
  state: "finished" | "still training" | "stopped early" | "damaged";
  /** Changes whenever its curves do. */
  version: string;
  steps: number;
  score: number | null;
  /** Empty if they cannot be read. */
  settings: Record<string, string>;
  infos: string[];
  /** The version of each, by its path. */
  videos: Record<string, string>;
  /** The paths of its recordings. */
  failures: string[];
  hasPolicy: boolean;
  problem: string;
}

export type Values = (number | null)[];

export interface Reading {
  mean: Values;
  lowest: Values;
  highest: Values;
}

/** agentclient/sweeps/lines.py describes the fields. */
export interface RunLine {
  label: string;
  names: string[];
  count: number;
  curve: Reading;
  end: Reading;
  leftOut: Values[];
  remark: string;
}

export interface Comparison {
  steps: number[];
  lines: RunLine[];
}
